"""The rules that say what becomes of simulated pods, and what they answer."""

import fnmatch
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from watchkeeper.kube.objects import Obj, labels
from watchkeeper.project.watches.document import ListNode, MapNode, Node, Scalar, is_null, read_documents
from watchkeeper.project.watches.problems import Problems
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import unexpanded

State = Literal["Running", "Succeeded", "Failed", "CrashLoopBackOff", "ImagePullBackOff", "Pending"]
PODS_FILE = "tests/pods.yaml"

_STATES: dict[str, State] = {name: name for name in get_args(State)}
_RULE_KEYS = ("match", "state", "exec", "http", "logs")
_MATCH_KEYS = ("name", "namespace", "labels", "container", "image")
_EXEC_KEYS = ("command", "stdout", "stderr", "rc")
_HTTP_KEYS = ("request", "status", "body")
# A project may have a scenario, manifests or a playbook under the rules' file name.
_KEYS_OF_OTHER_FILES = {"steps", "apiVersion", "hosts", "import_playbook", "ansible.builtin.import_playbook"}
_EXAMPLE = "- {match: {labels: {app: db}}, state: CrashLoopBackOff}"


def is_like(text: str, pattern: str) -> bool:
    """Only `*` is special, since commands are full of brackets and question marks."""
    return fnmatch.fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


@dataclass(frozen=True)
class Answer:
    command: str
    stdout: str = ""
    stderr: str = ""
    rc: int = 0


@dataclass(frozen=True)
class Response:
    request: str  # A pattern for the method and the path, with its query.
    status: int = 200
    body: str = ""


@dataclass(frozen=True)
class Rule:
    match: Mapping[str, str] = field(default_factory=dict)  # The patterns, apart from those of labels.
    labels: Mapping[str, str] = field(default_factory=dict)
    state: State | None = None
    answers: Sequence[Answer] = ()
    responses: Sequence[Response] = ()
    logs: str | None = None

    def matches(self, pod: Obj, container: Obj) -> bool:
        facts = pod["metadata"] | {"container": container["name"], "image": container.get("image", "")}
        found = labels(pod)
        return all(is_like(facts[key], pattern) for key, pattern in self.match.items()) and all(
            key in found and is_like(found[key], pattern) for key, pattern in self.labels.items()
        )


@dataclass(frozen=True)
class PodRules:
    """For each question, the first rule that matches and has an answer wins."""

    rules: tuple[Rule, ...] = ()

    def __add__(self, later: "PodRules") -> "PodRules":
        return PodRules(self.rules + later.rules)

    def state(self, pod: Obj, container: Obj) -> State | None:
        """An init container is meant only by a rule that singles out containers."""
        is_init = container in pod["spec"].get("initContainers", ())
        for rule in self._matching(pod, container):
            if rule.state and not (is_init and rule.match.keys().isdisjoint(("container", "image"))):
                return rule.state
        return None

    def answer(self, pod: Obj, container: Obj, command: str) -> Answer | None:
        answers = (answer for rule in self._matching(pod, container) for answer in rule.answers)
        return next((answer for answer in answers if is_like(command, answer.command)), None)

    def response(self, pod: Obj, container: Obj, request: str) -> Response | None:
        responses = (each for rule in self._matching(pod, container) for each in rule.responses)
        return next((each for each in responses if is_like(request, each.request)), None)

    def logs(self, pod: Obj, container: Obj) -> str:
        return next((rule.logs for rule in self._matching(pod, container) if rule.logs is not None), "")

    def _matching(self, pod: Obj, container: Obj) -> Iterator[Rule]:
        return (rule for rule in self.rules if rule.matches(pod, container))


def rule_to_add(container: Obj, command: str) -> str:
    """Return a line of YAML that would answer the command. JSON's quoting is valid there."""
    name, text = (json.dumps(each, ensure_ascii=False) for each in (container["name"], command))
    return f'- {{match: {{container: {name}}}, exec: [{{command: {text}, stdout: "", rc: 0}}]}}'


def http_rule_to_add(container: Obj, request: str) -> str:
    name, text = (json.dumps(each, ensure_ascii=False) for each in (container["name"], request))
    return f'- {{match: {{container: {name}}}, http: [{{request: {text}, status: 200, body: ""}}]}}'


def load_pod_rules(project: Path) -> PodRules:
    """Read the project's file, which holds the list of rules, alone or under `pods`."""
    if not os.path.isfile(path := project / PODS_FILE):  # noqa: PTH113 - The folder may be unreadable.
        return PodRules()
    problems = Problems(PODS_FILE)
    documents = [node for node in read_documents(path, problems) if not is_null(node)]
    if any(map(_is_other_file, documents)):
        return PodRules()
    rules = PodRules()
    for node in documents:
        root = node if isinstance(node, MapNode) else _under_pods(node)
        section = Section(root, ("pods",), problems, unexpanded)
        if isinstance(value := section.node("pods"), Scalar) and value.text.lower() != "simulated":
            section.error("pods", f"this file holds a list of rules, such as `{_EXAMPLE}`")
        else:
            rules += read_pods(section) or PodRules()
    problems.raise_any()
    return rules


def rules_from(data: Sequence[Mapping[str, Any]]) -> PodRules:
    """Read rules that are given in Python. Errors give a rule's position in place of a line."""
    problems = Problems("rule")
    listed = ListNode(1, tuple(_as_node(each, number) for number, each in enumerate(data, 1)))
    rules = read_pods(Section(_under_pods(listed), ("pods",), problems, unexpanded))
    problems.raise_any()
    return rules or PodRules()


def read_pods(section: Section) -> PodRules | None:
    """Read the key `pods`. None means that pods are not simulated."""
    if isinstance(section.node("pods"), ListNode):
        return PodRules(tuple(map(_rule, section.sections("pods", _RULE_KEYS))))
    if isinstance(section.node("pods"), MapNode):
        section.error("pods", f"must be a list of rules; start each with `- `, as in `{_EXAMPLE}`")
        return None
    choices = {"simulated": PodRules(), "none": None}
    return section.choice("pods", choices, "simulated, none, or a list of rules")


def _rule(section: Section) -> Rule:
    if not any(key in section for key in _RULE_KEYS[1:]):
        section.problems.error(section.line, f"a rule needs state, exec, http or logs, as in `{_EXAMPLE}`")
    match = section.section("match", _MATCH_KEYS)
    return Rule(
        match=_patterns(match) if match else {},
        labels=match.text_map("labels") if match else {},
        state=section.choice("state", _STATES),
        answers=tuple(map(_answer, section.sections("exec", _EXEC_KEYS))),
        responses=tuple(map(_response, section.sections("http", _HTTP_KEYS))),
        logs=section.verbatim("logs"),
    )


def _patterns(match: Section) -> dict[str, str]:
    patterns = {key: match.text(key) or "" for key in match.written if key != "labels"}
    for key in (key for key, text in patterns.items() if not text):
        match.error(key, "it is empty; give a pattern, or remove the key")
    return patterns


def _answer(section: Section) -> Answer:
    stdout, stderr = (section.verbatim(key) or "" for key in ("stdout", "stderr"))
    return Answer(
        section.required("command", "pg_isready*"), stdout, stderr, section.integer("rc", 0, 255) or 0
    )


def _response(section: Section) -> Response:
    request = section.required("request", "GET /healthz")
    if request.startswith("/"):
        section.error("request", f"it lacks a method; write `GET {request}`, or `* {request}` for any")
    return Response(request, section.integer("status", 200, 599) or 200, section.verbatim("body") or "")


def _is_other_file(node: Node) -> bool:
    mappings = [
        each for each in (node.items if isinstance(node, ListNode) else [node]) if isinstance(each, MapNode)
    ]
    return any(key.text in _KEYS_OF_OTHER_FILES for each in mappings for key, _ in each.pairs)


def _under_pods(node: Node) -> MapNode:
    return MapNode(node.line, ((Scalar(node.line, "pods", plain=True), node),))


def _as_node(value: Any, line: int) -> Node:
    if isinstance(value, Mapping):
        pairs = ((Scalar(line, str(key), plain=False), _as_node(item, line)) for key, item in value.items())
        return MapNode(line, tuple(pairs))
    if isinstance(value, list | tuple):
        return ListNode(line, tuple(_as_node(item, line) for item in value))
    return Scalar(line, value if isinstance(value, str) else json.dumps(value), plain=value is None)
