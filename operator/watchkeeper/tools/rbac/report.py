"""The result of `operator rbac`, as JSON and as text."""

from collections.abc import Iterator

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.roles import Rules
from watchkeeper.support.terminal import coloured_by_sign
from watchkeeper.tools.rbac.least_role import LeastRole


def as_json(least: LeastRole) -> Obj:
    findings, rewrite = least.findings, least.rewrite
    result = {
        "version": 1,
        "roles": least.roles,
        "proved": not findings.problems,
        "problems": findings.problems,
        "notes": findings.notes,
        "tasksNotRun": findings.tasks_not_run,
        "written": rewrite.files if rewrite else [],
    }
    result |= {"removed": rewrite.removed, "unused": rewrite.unused} if rewrite else {}
    return result | (vars(least.comparison) if least.comparison else {})


def remarks(least: LeastRole) -> str:
    """Return the notes and the verdict. They go to standard error, so that the role can be piped."""
    findings = least.findings
    notes = [f"Note: {note}" for note in findings.notes]
    if findings.tasks_not_run:
        heading = "Note: These tasks never ran, so what they need is not in the role:"
        notes.append("\n  ".join([heading, *findings.tasks_not_run]))
    return "\n".join([*notes, *(findings.problems or ["Proved: everything passes under the role."])])


def as_text(least: LeastRole) -> str:
    """Return the comparison, what was written or the roles. It is empty if there is nothing to show."""
    path = least.path
    if comparison := least.comparison:
        lines = [
            *_listed(comparison.missing, path, "lacks", "+"),
            *_listed(comparison.unused, path, "allows more than is needed", "-"),
        ]
        return "\n".join(lines) or f"{path} allows exactly what is needed."
    if least.findings.problems:
        return ""
    if rewrite := least.rewrite:
        files = ", ".join(rewrite.files)
        lines = [
            *_listed(rewrite.removed, path, "no longer allows", "-"),
            *_listed(rewrite.unused, path, "keeps rules outside the marks that no test needs", " "),
            f"Updated {files}." if files else "The project's role is already that one.",
        ]
        return "\n".join(lines)
    return dump(*least.roles).removesuffix("\n")


def _listed(found: Rules, path: str, heading: str, sign: str) -> Iterator[str]:
    for kind, rules in found.items():
        yield f"The {kind} in {path} {heading}:"
        yield from (coloured_by_sign(f"{sign} {line}") for line in dump(rules).splitlines())
