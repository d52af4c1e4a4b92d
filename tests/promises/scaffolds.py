"""The projects that a version's scaffolding commands make, for this folder and for tests/e2e."""

LAYOUTS = ("new", "init")
TYPES = ("ansible", "helm", "python")
_KIND = ("--group=cache", "--version=v1", "--kind=Memo")


def scaffold(version, parent, layout, type):
    """Return the folder of a project with one kind, which has a mutating and a validating webhook."""
    project = parent / f"{layout}-{type}"
    if layout == "new":
        api = ("--api-version=cache.example.com/v1", "--kind=Memo")
        version.operator("new", project.name, *api, f"--type={type}", cwd=parent)
    else:
        project.mkdir()
        version.operator("init", "--domain=example.com", f"--plugins={type}", cwd=project)
        version.operator("create", "api", *_KIND, cwd=project)
    version.operator("create", "webhook", *_KIND, "--defaulting", "--programmatic-validation", cwd=project)
    return project
