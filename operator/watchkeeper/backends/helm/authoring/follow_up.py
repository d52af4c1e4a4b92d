"""What a chart's new version asks of the files that an update leaves to the user."""

from watchkeeper.backends.helm.authoring.fetching import SourceChart
from watchkeeper.backends.helm.authoring.permissions import chart_needs, written_kinds
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.project import Project
from watchkeeper.project.roles import lacking, least_rules

_RELEASE = "release-name"


def follow_up(project: Project, name: str, old: SourceChart, new: SourceChart) -> list[str]:
    title, needs, notes = f"{name} {new.version}", chart_needs(new, _RELEASE), []
    if needs.failure:
        notes.append(
            f"{title} doesn't render with its default values, so the role was compared with the kinds that "
            f"its templates name. Check the role with `operator rbac --check`. {needs.failure}"
        )
    if roles := project.roles():
        needed = least_rules(needs.permissions, all_namespaces=roles.all_namespaces)
        for kind, rules in lacking(needed, roles.held).items():
            notes.append(
                f"With its default values, {title} needs these rules in a {kind}. Add them to {roles.path}, "
                f"or run `operator rbac --write`:\n{dump(rules).rstrip()}"
            )
    known = {gvk.kind for gvk in written_kinds(old)}
    if optional := [kind for kind in needs.optional if kind not in known]:
        notes.append(
            f"With other values {title} may now also create: {', '.join(optional)}. Add rules for those, "
            "or turn them on in a sample and run `operator rbac`."
        )
    if old.text("values.yaml") != new.text("values.yaml"):
        notes.append(
            f"{title} has another values.yaml. A spec wins over it, so remove from your samples the old "
            "defaults that they copied, such as an image's tag."
        )
    if old.text("values.schema.json") != new.text("values.schema.json"):
        notes.append(
            f"{title} has another values.schema.json. Your CRD is as it was, so the API server may drop or "
            "refuse new values until you add them to its schema."
        )
    return notes
