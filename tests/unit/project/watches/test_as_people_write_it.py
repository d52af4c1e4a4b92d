"""Files that are saved or typed in other ways, with mistakes, or past a limit."""

import codecs
import contextlib
import dataclasses
import json
import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

KEYS = Watch.names()
ENTRY = "- version: v1\n  kind: App\n  role: app\n"
OTHER = "- version: v1\n  kind: Other\n  role: app\n"
seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def meaning(loaded):
    return [dataclasses.replace(watch, location="") for watch in loaded.watches]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + (ENTRY + OTHER).encode(),
        codecs.BOM_UTF8 + ENTRY.encode() + codecs.BOM_UTF8 + OTHER.encode(),
        (ENTRY + OTHER).encode("utf-16"),
        (ENTRY + OTHER).replace("\n", "\r\n").encode(),
        (ENTRY + OTHER).replace("\n", "\r").encode(),
        (ENTRY + OTHER).replace("\n", " \t# note\n"),
        f"# title\n---\n---\n{ENTRY}---\n# part\n{OTHER}...\n---\n",
        "- &base\n  version: v1\n  kind: App\n  role: app\n- <<: *base\n  kind: Other\n",
        "- &base {version: v1, kind: App, role: app}\n- {Kind: Other, <<: [*base]}\n",
        ENTRY + '  group: ""\n' + OTHER + "  group:\n-\n",
        (ENTRY + OTHER).replace("version", "Version").replace("role", "ROLE"),
        json.dumps(yaml.safe_load(ENTRY + OTHER), indent="\t"),
    ],
)
def test_another_way_to_save_the_same_file(load, content):
    loaded = load(content)
    assert meaning(loaded) == meaning(load(ENTRY + OTHER))
    assert loaded.warnings == ()


def test_a_misspelt_or_repeated_key_warns(load):
    loaded = load(ENTRY + "  reconcilPeriod: 1m\n  timeout: 1s\n  timeout: 2s\n")
    assert (
        loaded.warnings[0] == "watches.yaml:4: unknown key 'reconcilPeriod'; did you mean 'reconcilePeriod'?"
    )
    assert loaded.warnings[1].startswith("watches.yaml:6: 'timeout' replaces the one on line 5")
    assert loaded.watches[0].timeout == 2
    assert "letter case counts" in load(ENTRY.replace("App", "app")).warnings[0]


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (ENTRY.replace("app", "apq"), 3, "did you mean 'app'?"),
        (ENTRY.replace("app", "a.b.c"), 3, "ansible-galaxy collection install a.b"),
        (ENTRY.replace("app", "$NOT_SET_ANYWHERE"), 3, "set the variable"),
        (ENTRY.replace("app", "a" * 5000), 3, "was not found"),
        (ENTRY.replace("app", '"a\\0"'), 3, "was not found"),
        (ENTRY.replace("role: app", "playbook: roles/app"), 3, "is a folder"),
        (ENTRY.replace("role: app", "chart: roles/app"), 3, "has no Chart.yaml"),
        (ENTRY.replace("role: app", "handler: app.py"), 3, "package.module:function"),
        (ENTRY.replace("role", "rol"), 1, "did you mean 'role'?"),
        (ENTRY.replace("v1", "apps/v1"), 1, "`group: apps` and `version: v1`"),
        (ENTRY.replace("  kind: App\n", ""), 1, "kind is missing"),
        (ENTRY.replace("  kind", "\tkind"), 2, "YAML needs spaces"),
        (ENTRY.replace("  kind", "\u00a0\u00a0kind"), 2, "no-break space"),
        (ENTRY.replace("kind: ", "kind:\u00a0"), 2, "no-break space"),
        (f"```yaml\n{ENTRY}```", 1, "Markdown"),
        (ENTRY.replace("App", "App."), 2, "is not a name"),
        (ENTRY + ENTRY, 4, "already watched at watches.yaml:1"),
        (ENTRY + "  chart: helm-charts/app", 4, "keep one"),
        (ENTRY + "  reconcilePeriod: 60", 4, "a number and a unit"),
        (ENTRY + "  manageStatus: maybe", 4, "use true or false"),
        (ENTRY + "  maxConcurrentReconciles: 0", 4, "whole number from 1"),
        (ENTRY + "  vars: [a]", 4, "must be a mapping"),
        (ENTRY + "  vars:\n    a: {{ b }}", 5, "quote a value"),
        (ENTRY + "  vars: *none", 4, "define &none"),
        (ENTRY + "  vars: &loop {a: *loop}", 4, "no finished anchor"),
        (ENTRY + "  finalizer: {name: a}", 4, "has nothing to run"),
        (ENTRY + "  finalizer: {role: app}", 4, "name is missing"),
        (ENTRY + "  selector: {matchExpressions: [{key: a, operator: In}]}", 4, "In needs values"),
        (ENTRY + "  selector: {matchLabels: {a: b c}}", 4, "not a label's value"),
        (ENTRY + "  triggers: [{version: v1, kind: Pod}]", 4, "exactly one of"),
        (ENTRY + "  triggers: [{version: v1, kind: Pod, byName: true, byLabel: a}]", 4, "exactly one of"),
        (ENTRY + "  webhooks: [{type: mutate, role: app}]", 4, "one of validating, mutating, conversion"),
        (ENTRY + "  webhooks: [{type: mutating, role: app, timeoutSeconds: 31}]", 4, "from 1 to 30"),
        (
            ENTRY
            + "  webhooks:\n  - {type: mutating, role: app, path: /a}\n"
            + "  - {type: validating, role: app, path: a}",
            6,
            "/a is taken by watches.yaml:5",
        ),
        (
            ENTRY + "  webhooks:\n  - {type: conversion, role: app}\n  - {type: conversion, role: app}",
            6,
            "App is converted by watches.yaml:5",
        ),
        ("version: v1\nkind: App\n", 1, "start each one with `- `"),
        (ENTRY + "  vars: {a: 'b}\n", 5, "not valid YAML"),
        (ENTRY.encode() + "# caf\u00e9".encode("latin-1"), 4, "save the file as UTF-8"),
        (ENTRY + "\0", 4, "control character"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_refused_with_its_line_and_its_fix(refusal, content, line, words):
    message = refusal(content)
    assert message.startswith(f"watches.yaml:{line}: ")
    assert words in message


def test_all_errors_are_reported_together(refusal):
    message = refusal(ENTRY.replace("app", "none") + "  timeout: soon\n" + ENTRY + "  prune: 2\n")
    assert re.findall(r"(?m)^watches.yaml:(\d+)", message) == ["3", "4", "5", "8"]


def alias_bomb(first, levels):
    lines = [f"    a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels)]
    return f"{ENTRY}  vars:\n    a0: &a0 {first}\n{''.join(lines)}"


def alias_tower(levels):
    lines = [f"    a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(levels)]
    return f"{ENTRY}  vars:\n    a0: &a0 x\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(ENTRY + "#" * 2**20, "larger than 1 MiB", id="size"),
        pytest.param(ENTRY + "  vars: " + "[" * 500_000, "more than 64 levels", id="nesting"),
        pytest.param(alias_tower(70), "more than 64 levels", id="nesting through aliases"),
        pytest.param(alias_bomb("x", 30), "100,000 values", id="many aliases"),
        pytest.param(alias_bomb("x" * 200_000, 2), "8 MiB of text", id="aliases of long text"),
    ],
)
def test_a_file_past_a_limit_is_refused(refusal, content, words):
    assert words in refusal(content)


def test_a_file_just_within_the_nesting_limit_loads(load):
    assert load(ENTRY + "  vars: {a: " + "[" * 61 + "]" * 61 + "}").watches[0].vars


def trees(keys, leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


texts = st.text(st.characters(codec="utf-8", exclude_characters="$"), max_size=8)
numbers = st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(st.dictionaries(texts, trees(texts, st.none() | st.booleans() | numbers | texts), max_size=4))
def test_vars_arrive_as_they_were_written(load, variables):
    written = json.dumps(variables, ensure_ascii=False)
    escaped = re.sub(
        r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", written
    )
    assert load(f"{ENTRY}  vars: {escaped}\n".encode()).watches[0].vars == variables


inner_keys = st.sampled_from(
    [*KEYS, "name", "type", "path", "matchLabels", "matchExpressions", "key", "byName"]
)
words = st.sampled_from([None, True, 0, -1, 1.5, "", "app", "1s", "mutating", "a:b", "/", "~/x", "${", "In"])


@seeded
@given(st.dictionaries(st.sampled_from(KEYS), trees(inner_keys, words), max_size=8))
def test_any_value_of_any_key_loads_or_is_refused_with_lines(load, keys):
    try:
        assert len(load([yaml.safe_load(ENTRY)[0] | keys]).watches) == 1
    except UserError as error:
        assert all(re.match(r"watches.yaml:\d+: ", line) for line in str(error).split("\n"))


@seeded
@given(
    st.integers(0, len(ENTRY)),
    st.binary(max_size=4) | st.text("[]{}&*!|>%:-?'\"\t\n #", max_size=6).map(str.encode),
)
def test_damage_anywhere_never_gives_another_kind_of_error(load, position, damage):
    with contextlib.suppress(UserError):
        loaded = load(ENTRY[:position].encode() + damage + ENTRY[position:].encode())
        assert all(watch.gvk.kind and watch.content.path.is_dir() for watch in loaded.watches)
