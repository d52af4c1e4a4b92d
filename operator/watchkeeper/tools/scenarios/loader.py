"""Reads scenario files. An unknown key is an error, since a check that is misspelt would pass."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import checked_objects, read_objects, without_nulls
from watchkeeper.project.watches.document import ListNode, MapNode, Node, Scalar, is_null, read_documents
from watchkeeper.project.watches.problems import Problems, quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import to_data, unexpanded
from watchkeeper.support.errors import UserError, correction
from watchkeeper.tools.scenarios.model import Apply, Delete, Edit, Expect, Scenario, Step, Subject

_SHARED = ("namespace", "timeout")
_KEYS = {
    "apply": ("apply", "refused", *_SHARED),
    "edit": ("edit", "set", "refused", *_SHARED),
    "delete": ("delete", "refused", *_SHARED),
    "expect": ("expect", "has", "conditions", "absent", *_SHARED),
}
_CONDITION_KEYS = ("status", "reason", "message")
_STATUSES = ("True", "False", "Unknown")
_STEPS_KEY = re.compile(r"""^[\ufeff\ufffd]*["']?steps?["']?\s*:""", re.MULTILINE | re.IGNORECASE)
_SUBJECT = re.compile(r"(?:(?P<api_version>(?:[\w.-]+/)?v\w+)/)?(?P<kind>[\w.-]+)/(?P<name>[^/\s]+)")


def find_scenarios(folder: Path) -> list[Path]:
    """Return the YAML files that have `steps`. Manifests and playbooks may lie among them."""
    paths = sorted(path for path in folder.glob("*") if path.suffix in (".yaml", ".yml") and path.is_file())
    return [path for path in paths if _STEPS_KEY.search(_rough_text(path))]


def load_scenarios(paths: Sequence[Path], project: Path) -> list[Scenario]:
    """Raises one UserError for all the files."""
    scenarios, errors = [], []
    for path in paths:
        try:
            scenarios.append(_load(path, project))
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))
    return scenarios


def _rough_text(path: Path) -> str:
    try:
        return path.read_bytes().replace(b"\0", b"").decode(errors="replace")  # This reads UTF-16 too.
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def _load(path: Path, project: Path) -> Scenario:
    if not path.is_file():
        raise UserError(f"{path} does not exist; name a scenario file, or a folder of them")
    name = os.path.relpath(path, project)
    problems = Problems(name)
    documents = [node for node in read_documents(path, problems) if not is_null(node)]
    if len(documents) != 1 or not isinstance(root := documents[0], MapNode):
        line = documents[-1].line if documents else 1
        problems.stop(line, "a scenario is one YAML document, which has `steps:` and a list")
    listed = _known(root, ("steps",), problems).get("steps")
    if not isinstance(listed, ListNode) or not listed.items:
        problems.stop(root.line, "`steps` must be a list; start each step with `- `, as in `- apply: FILE`")
    steps = [step for node in listed.items if (step := _step(node, problems, project))]
    if problems.warnings:  # A repeated key is two steps run together, of which one would be lost.
        raise problems.report()
    problems.raise_errors()
    return Scenario(name, steps)


def _step(node: Node, problems: Problems, project: Path) -> Step | None:
    keys = [key.text for key, _ in node.pairs] if isinstance(node, MapNode) else []
    verbs = [key for key in keys if key in _KEYS]
    if len(verbs) != 1 or not isinstance(node, MapNode):
        close = next((f"; {fix}" for key in keys if (fix := correction(key, _KEYS))), "")
        hint = "; start each step with `- `" if verbs else close
        problems.error(node.line, f"a step has exactly one of {', '.join(_KEYS)}{hint}")
        return None
    [verb] = verbs
    values = _known(node, _KEYS[verb], problems)
    accepted = MapNode(node.line, tuple(pair for pair in node.pairs if pair[0].text in values))
    section = Section(accepted, _KEYS[verb], problems, unexpanded)
    shared: dict[str, Any] = {
        "location": section.location,
        "namespace": _namespace(section),
        "timeout": section.duration("timeout"),
        "refused": _refusal(section),
    }
    if verb == "apply":
        objects = _objects(values[verb], section, project) if verb in values else []
        names = ", ".join(f"{obj['kind']}/{obj['metadata'].get('name', '')}" for obj in objects)
        return Apply(title=f"apply {names}", objects=objects, **shared)

    subject = _subject(section, verb)
    shared |= {"title": f"{verb} {subject}", "subject": subject}
    if verb == "edit":
        if not (patch := section.data("set")):
            problems.error(
                node.line, "an edit needs `set` with the fields to change, as in `set: {spec: {size: 4}}`"
            )
        return Edit(patch=patch, **shared)
    if verb == "delete":
        return Delete(**shared)
    absent = section.boolean("absent", False)
    if absent and ("has" in section or "conditions" in section):
        section.error("absent", "an object that is absent has no fields; remove `has` and `conditions`")
    return Expect(has=section.data("has"), conditions=_conditions(section), absent=absent, **shared)


def _known(node: MapNode, known: Collection[str], problems: Problems) -> dict[str, Node]:
    values = {}
    for key, value in node.pairs:
        if key.text not in known:
            fix = correction(key.text, known) or f"use one of: {', '.join(known)}"
            problems.error(key.line, f"unknown key {quote(key.text)}; {fix}")
        elif is_null(value):
            problems.error(key.line, f"{key.text} has no value; give it one, and indent what belongs to it")
        else:
            values[key.text] = value
    return values


def _subject(section: Section, verb: str) -> Subject:
    text = section.text(verb) or ""
    if found := _SUBJECT.fullmatch(text):
        return Subject(found["kind"], found["name"], found["api_version"])
    if verb in section:
        section.error(verb, f"{quote(text)} names no object; write KIND/NAME, as in Deployment/cache")
    return Subject("", "")


def _namespace(section: Section) -> str | None:
    name = section.text("namespace")
    if name and not DNS_1123_LABEL.fullmatch(name):
        section.error(
            "namespace", f"{quote(name)} is not a namespace's name; use lower-case letters, digits and `-`"
        )
    return name


def _refusal(section: Section) -> str | None:
    text = section.text("refused")
    return {"true": "", "false": None}.get(text.lower(), text) if text else None


def _objects(node: Node, section: Section, project: Path) -> list[Obj]:
    objects = []
    for item in node.items if isinstance(node, ListNode) else [node]:
        try:
            if not isinstance(item, Scalar):
                objects += checked_objects([to_data(item, unexpanded)], "apply")
            elif not (project / item.text).is_file():
                raise UserError(
                    f"apply: there is no file {quote(item.text)}; give its path from the project's folder"
                )
            elif from_file := read_objects(project / item.text):
                for obj in from_file:  # As with samples, the namespace is the scenario's.
                    obj["metadata"].pop("namespace", None)
                objects += from_file
            else:
                raise UserError(f"apply: {quote(item.text)} has no object in it")
        except UserError as error:
            section.problems.error(item.line, str(error))
    if isinstance(node, ListNode) and not node.items:
        section.error("apply", "the list is empty; give a file or an object")
    return [without_nulls(obj) for obj in objects]


def _conditions(section: Section) -> dict[str, dict[str, str]]:
    conditions = {}
    for type_, value in section.data("conditions").items():
        given = value if isinstance(value, dict) else {"status": value}
        wanted = {key: str(text) for key, text in given.items()}
        if "status" in wanted:
            wanted["status"] = wanted["status"].title()
        if not wanted or wanted.keys() - _CONDITION_KEYS or wanted.get("status", "True") not in _STATUSES:
            forms = f"true, false, Unknown, or a mapping of {', '.join(_CONDITION_KEYS)}"
            section.error("conditions", f"{type_} must be {forms}")
        conditions[type_] = wanted
    return conditions
