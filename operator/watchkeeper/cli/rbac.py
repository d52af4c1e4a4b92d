"""`operator rbac`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from watchkeeper.cli._authoring import (
    authoring_flags,
    echo,
    echo_json,
    load_project,
    running_content,
    step_timeout,
)
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.tools.rbac.roles import Comparison, Rules
    from watchkeeper.tools.scenarios.runner import Result


@click.command("rbac")
@click.option("--check", is_flag=True, help="Compare with the project's role, and fail if that lacks a rule.")
@click.option("--strict", is_flag=True, help="With --check, fail on rules that are not needed too.")
@click.option("--write", is_flag=True, help="Replace the marked rules in the project's role file.")
@click.option(
    "--scope",
    type=click.Choice(["namespace", "cluster"]),
    help="A Role or a ClusterRole. [default: as the project's role, else cluster]",
)
@step_timeout
@authoring_flags
def command(check: bool, strict: bool, write: bool, scope: str | None, **flags: Any) -> None:
    """Print the least role that the samples and scenarios need.

    They run on a sandbox, and then again under that role, to prove it.
    """
    from watchkeeper.backends.python.authoring import permissions_of
    from watchkeeper.kube.kinds import Kinds
    from watchkeeper.kube.yaml.writing import dump
    from watchkeeper.project.project import Project
    from watchkeeper.sandbox.environment import confined
    from watchkeeper.tools.rbac.project import runtime_needs, write_roles
    from watchkeeper.tools.rbac.roles import ProjectRoles, role_objects
    from watchkeeper.tools.rbac.survey import Survey
    from watchkeeper.tools.scenarios.suite import load_suite

    if write and (check or scope):
        raise UserError(
            "--write keeps the scope of the project's role, and leaves nothing to check; give it alone"
        )
    if strict and not check:
        raise UserError("--strict is about --check; give both")
    settings, project = load_project(flags)
    folder, watches = project.root, project.watches()
    current = ProjectRoles.find(project)
    if (check or write) and current is None:
        raise UserError(
            "there is no deploy/role.yaml or config/rbac/role.yaml; save this command's output as one"
        )
    if write:
        Project.scaffolded(folder)  # Say now, not after two passes, if it can't be written.
    suite = load_suite(project)
    with confined():  # Handlers are imported here, and must not find the user's cluster.
        runtime = runtime_needs(folder, watches, Kinds(suite.crds))
        declared = permissions_of(watches, Kinds(suite.crds))
    everywhere = scope == "cluster" if scope else current is None or current.all_namespaces
    with running_content():
        findings = Survey(suite, settings, watches, everywhere, flags["timeout"], _say, _show).run(runtime)

    roles = role_objects(findings.rules, current.name if current else folder.resolve().name.lower())
    comparison = (
        current.compare(findings.rules, findings.escalating, declared)
        if current and check and findings.rules
        else None
    )
    written: list[str] = []
    removed: Rules = {}
    kept: Rules = {}
    if write and not findings.problems:
        written, removed = write_roles(folder, findings.seen, runtime + declared)
        if rewritten := ProjectRoles.find(Project(folder)):
            kept = rewritten.compare(findings.rules, findings.escalating, declared).unused
    if flags["output"] == "json":
        result = {
            "version": 1,
            "roles": roles,
            "proved": not findings.problems,
            "problems": findings.problems,
            "notes": findings.notes,
            "tasksNotRun": findings.tasks_not_run,
            "written": written,
        }
        result |= {"removed": removed, "unused": kept} if write else {}
        echo_json(result | (vars(comparison) if comparison else {}))
    else:
        for note in findings.notes:
            _say(f"Note: {note}")
        if findings.tasks_not_run:
            heading = "Note: These tasks never ran, so what they need is not in the role:"
            _say("\n  ".join([heading, *findings.tasks_not_run]))
        _say("\n".join(findings.problems) or "Proved: everything passes under the role.")
        if current and comparison:
            echo(_differences(comparison, current.path))
        elif current and write and not findings.problems:
            for line in (
                *_listed(removed, current.path, "no longer allows", "-"),
                *_listed(kept, current.path, "keeps rules outside the marks that no test needs", " "),
            ):
                echo(line)
            echo(f"Updated {', '.join(written)}." if written else "The project's role is already that one.")
        elif roles and not findings.problems:
            click.echo(dump(*roles), nl=False)
    differs = comparison and (comparison.missing or (strict and comparison.unused))
    raise SystemExit(1 if findings.problems or differs else 0)


def _differences(comparison: "Comparison", path: str) -> str:
    lines = [
        *_listed(comparison.missing, path, "lacks", "+"),
        *_listed(comparison.unused, path, "allows more than is needed", "-"),
    ]
    return "\n".join(lines) or f"{path} allows exactly what is needed."


def _listed(found: "Rules", path: str, heading: str, sign: str) -> Iterator[str]:
    from watchkeeper.kube.yaml.writing import dump
    from watchkeeper.tools.terminal import coloured_by_sign

    for kind, rules in found.items():
        yield f"The {kind} in {path} {heading}:"
        yield from (coloured_by_sign(f"{sign} {line}") for line in dump(rules).splitlines())


def _show(result: "Result") -> None:
    from watchkeeper.tools.scenarios.report import as_text

    _say(as_text(result))


def _say(text: str) -> None:
    echo(text, sys.stderr)
