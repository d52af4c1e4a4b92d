"""`operator init`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._scaffold import BackendName, api_options, report


@click.command("init")
@click.option("--domain", default="my.domain", show_default=True, help="What each API group ends with.")
@click.option("--repo", help="The project's repository, which is recorded in PROJECT.")
@click.option("--plugins", "chosen", type=BackendName(), help="What reconciles new kinds.  [default: python]")
@click.option("--project-name", help="The project's name; the folder's by default.")
@click.option("--group", help="The group of a first kind, as for `operator create api`.")
@click.option("--version", help="The version of a first kind.")
@api_options
def command(
    domain: str, repo: str | None, chosen: str | None, project_name: str | None, **options: Any
) -> None:
    """Start a project in this folder, with a Makefile and a config/ tree for kustomize."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.scaffold.add_api import NewApi
    from watchkeeper.tools.scaffold.new_project import start_kustomize

    group, version = options.pop("group"), options.pop("version")
    api = NewApi(**options)
    backend = api.backend(chosen)
    has_api = any((group, version, api.kind, api.helm_chart))
    with Project(Path.cwd()).changing() as project:
        start_kustomize(project, name=project_name, domain=domain, repo=repo, backend=backend)
        if has_api:
            project.files.save()
            api.add_to(project, backend, group, version)
    add_kind = "operator create api --group cache --version v1alpha1 --kind Memcached"
    report(project.files, "operator up local --sandbox --samples" if has_api else add_kind)
