"""Each rule of `operator migrate` about ansible-core 2.19 holds on the real thing, on either side of it."""

import importlib.metadata
import json

import pytest

from engines import SyncEngine, write_playbook
from helpers import write_files
from watchkeeper.backends.ansible.authoring import porting
from watchkeeper.project.project import Project

IS_OLD = importlib.metadata.version("ansible-core").startswith("2.18.")
VARIABLES = {"names": ["a"], "word": "abc", "yes_": True, "one": 1}
TYPES = ("number", "integer", "float", "string", "mapping", "sequence", "boolean", "true", "false")


def when(condition):
    return [{"set_fact": {"x": "ran"}, "when": condition}]


def fact(value, use="{{ x }}"):
    return [{"set_fact": {"x": value}}, {"set_fact": {"x": use}}]


# The advice, if any; the tasks; and what `x` is after them on ansible-core 2.18.
CASES = [
    (porting.NOT_BOOLEAN, when("names | length"), "ran"),
    (porting.NOT_BOOLEAN, when("yes_ and names | length"), "ran"),
    (porting.NOT_BOOLEAN, when("[] | length and yes_"), "unset"),
    (porting.NOT_BOOLEAN, when("word | regex_search('a')"), "ran"),
    (porting.NOT_BOOLEAN, when("yes_ and 'one == 2'"), "ran"),
    (porting.NOT_BOOLEAN, when("word is contains 'a' ~ 'b'"), "ran"),
    (None, when("names | length > 0"), "ran"),
    (None, when("not names | length"), "unset"),
    (porting.EMBEDDED, when("1 + {{ one }} == 2"), "ran"),
    (porting.EMBEDDED, when("{{ yes_ }} and {{ yes_ }}"), "ran"),
    (porting.EMBEDDED, when("{% if yes_ %}true{% else %}false{% endif %}"), "ran"),
    (porting.EMBEDDED, [{"assert": {"that": ["{{ one }} == 1"]}}], "unset"),
    (None, when("{{ one == 1 }}"), "ran"),
    (None, when("'{{ word }}' == 'abc'"), "ran"),
    (porting.MALFORMED, when("one == 2,"), "ran"),
    *[(porting.UNDEFINED, when(f"absent is {test}"), "unset") for test in TYPES],
    (porting.UNDEFINED, when("absent is not none"), "ran"),
    (porting.UNDEFINED, when("absent is sameas true"), "unset"),
    (porting.UNDEFINED, fact("a{% if absent is number %}b{% endif %}"), "a"),
    (None, when("one is number"), "ran"),
    (None, when("absent is defined and absent is number"), "unset"),
    (None, when(["absent is defined", "absent is number"]), "unset"),
    (None, fact("a{% if absent is defined %}{{ absent is number }}{% endif %}"), "a"),
    (porting.RANGE, fact("{{ range(2) }}"), [0, 1]),
    (None, fact("{{ range(2) | list }}"), [0, 1]),
    (porting.NO_ELSE, fact("{{ 'a' if not yes_ }}"), ""),
    (None, fact("a{{ 'b' if not yes_ }}"), "a"),
    (porting.STAYS_TEXT, fact("[{% for name in names %}'{{ name }}',{% endfor %}]"), ["a"]),
    (porting.STAYS_TEXT, fact('{"a": "{{ word }}"}'), {"a": "abc"}),
    (porting.STAYS_TEXT, fact("{{ absent | default('[]') }}"), []),
    (porting.STAYS_TEXT, fact("{% if yes_ %}false{% else %}true{% endif %}"), False),
    (porting.STAYS_TEXT, fact("{{ 'no' if yes_ else 'yes' }}"), False),
    (porting.STAYS_TEXT, fact("false"), False),
    (None, fact("{{ yes_ | ternary('[::]', 'localhost') }}"), "[::]"),
    (None, fact("{{ {'a': word} }}"), {"a": "abc"}),
    (porting.NUMBER, fact("{{ one + 1 }}", "{{ x + '.' }}"), "2."),
    (porting.NUMBER, fact("{{ word | length }}", "{{ 'size ' + x }}"), "size 3"),
    (None, fact("{{ one + 1 }}", "{{ x ~ '.' }}"), "2."),
    (porting.NONE, fact("{% if not yes_ %}a{% endif %}", "{{ x | length == 0 }}"), True),
    (porting.NONE, fact("{{ word | regex_search('z') }}", "{{ x == '' }}"), True),
    (porting.NONE, fact("{% if not yes_ %}a{% endif %}", "{{ x | default('') == '' }}"), True),
    (None, fact("{% if not yes_ %}a{% endif %}", "{{ x | default('', true) == '' }}"), True),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("porting")
    show = {"debug": {"msg": "is {{ x | to_json }}"}}
    blocks = [
        {"block": [{"set_fact": {"x": "unset"}}, *tasks, show], "rescue": [{"debug": {"msg": 'is "failed"'}}]}
        for _, tasks, _ in CASES
    ]
    # This is each release's own default, which Watchkeeper overrides.
    with SyncEngine("fast", folder, {"ANSIBLE_ALLOW_BROKEN_CONDITIONALS": str(IS_OLD)}) as engine:
        messages = engine.play(write_playbook(folder, *blocks, vars=VARIABLES)).messages
    return [json.loads(message.removeprefix("is ")) for message in messages]


@pytest.mark.parametrize("number", range(len(CASES)), ids=[json.dumps(tasks) for _, tasks, _ in CASES])
def test_a_rule_speaks_exactly_where_the_releases_differ(tmp_path, results, number):
    advice, tasks, old_result = CASES[number]
    write_playbook(tmp_path, *tasks, vars=VARIABLES)
    write_files(tmp_path, {"watches.yaml": [{"version": "v1", "kind": "Secret", "playbook": "play.yml"}]})
    project = Project(tmp_path)

    assert [each.advice for each in porting.find(project, project.watches())] == [advice] * bool(advice)
    assert (results[number] == old_result) == (IS_OLD or advice is None), results[number]
