import pytest
import yaml

from helpers import write_files
from pod_specs import container, pod
from watchkeeper.project.pod_rules import Answer, PodRules, is_like, load_pod_rules, rules_from
from watchkeeper.support.errors import UserError

DB = pod("db")
DB["metadata"] |= {"namespace": "space", "labels": {"app": "db", "version": "1.10", "primary": "true"}}
RULES = """\
- match: {labels: {version: 1.10, primary: true}}
  exec:
    - {command: "psql *", stdout: 007}
    - command: cat VERSION
      stdout: |
        15
- {match: {name: "d*"}, state: crashloopbackoff, logs: ""}
- {state: Running, logs: ready, exec: [{command: "*", rc: 1}]}
"""


def load(folder, content):
    return load_pod_rules(write_files(folder, {"tests/pods.yaml": content}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("heading", ["", "pods:\n"])
def test_each_question_goes_to_the_first_rule_that_answers_it(tmp_path, encoding, heading):
    rules = load(tmp_path, (heading + RULES).replace("\n", "\r\n").encode(encoding))
    assert (rules.state(DB, container()), rules.logs(DB, container())) == ("CrashLoopBackOff", "")
    assert [
        rules.answer(DB, container(), command) for command in ("psql -c a\nb", "cat VERSION", "psql")
    ] == [
        Answer("psql *", "007"),
        Answer("cat VERSION", "15\n"),
        Answer("*", rc=1),
    ]


@pytest.mark.parametrize(
    ("match", "matches"),
    [
        ({"image": "example/*"}, True),
        ({"image": "app"}, False),
        ({"labels": {"app": "*"}, "namespace": "space", "container": "main"}, True),
        ({"labels": {"app": "db", "absent": "*"}}, False),
        ({"name": "db", "container": "other"}, False),
    ],
)
def test_all_of_a_match_must_hold(match, matches):
    assert bool(rules_from([{"match": match, "state": "Failed"}]).state(DB, container())) == matches


def test_only_the_star_is_special_and_many_are_quick():
    assert is_like("[ -f a? ]", "[ -f *? ]")
    assert not is_like("ab", "a?")
    assert not is_like("a" * 5000, "*a" * 50 + "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- {match: {imag: a}, state: Failed}", "1: warning: unknown key 'imag'; did you mean 'image'?"),
        ("- {match: {name: a}}", "1: a rule needs state, exec, http or logs"),
        ("- http: [{status: 200}]", "1: request is missing"),
        ("- http: [{request: /healthz}]", "1: request: it lacks a method; write `GET /healthz`"),
        ("- http: [{request: GET /, status: 42}]", "1: status: '42' is not allowed"),
        ("- {state: Crashing}", "1: state: 'Crashing' is not allowed; use one of Running, "),
        ("- {match: db, state: Failed}", "1: match: must be a mapping"),
        ("- {match: {image: }, state: Failed}", "1: image: it is empty"),
        ("- match:\n  image: a\n  state: Failed", "2: warning: unknown key 'image'"),
        ("- {exec: {command: a}}", "1: exec: must be a list"),
        ("- exec:\n  - {stdout: a}", "2: command is missing"),
        ("- {exec: [{command: a, rc: 256}]}", "1: rc: '256' is not allowed"),
        ("- {exec: [{command: [ls, -l]}]}", "1: command: must be a single value"),
        ("state: Failed", "1: warning: unknown key 'state'"),
        ("pods: {state: Failed}", "1: pods: must be a list of rules"),
        ("pods: none", "1: pods: this file holds a list of rules"),
        ("- {match: {image: *:broken}, state: Failed}", "1: "),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text)
    assert f"tests/pods.yaml:{message}" in str(raised.value)


def test_a_mistake_in_python_names_the_rule():
    with pytest.raises(UserError, match="rule:2: state: 'Up'"):
        rules_from([{"state": "Running"}, {"state": "Up"}])


@pytest.mark.parametrize(
    "content",
    [
        "",
        "# Nothing yet.\n",
        {"steps": [{"delete": "Pod/a"}]},
        yaml.safe_dump_all([pod("a"), pod("b")]),
        [{"hosts": "all"}],
    ],
)
def test_another_file_of_that_name_holds_no_rules(tmp_path, content):
    assert load(tmp_path, content) == PodRules()
