"""`steps`, and the keys that may hold expressions."""

import pytest

from helpers import write_files
from watchkeeper.backends.helm.declaration import HelmOptions

HEAD = "- group: a.example.com\n  version: v1\n  kind: App\n"
CHART = "chart: helm-charts/app"


def entry(*lines):
    return HEAD + "".join(f"  {line}\n" for line in lines)


def test_each_step_is_an_entry_with_one_content(load):
    text = entry(
        "vars: {a: 1, b: 1}",
        "timeout: 1m",
        "steps:",
        "- {role: app, name: first, vars: {b: 2}}",
        f"- {{{CHART}, test: true}}",
        "- handler: controllers.cache:create_users",
    )
    steps = load(text).watches[0].steps
    assert [each.step for each in steps] == ["first", "app", "create_users"]
    assert [each.location.rpartition(":")[2] for each in steps] == ["7", "8", "9"]
    assert (steps[0].vars, steps[2].vars, steps[2].timeout) == ({"a": 1, "b": 2}, {"a": 1, "b": 1}, 60)
    assert (HelmOptions.of(steps[1]).waits, HelmOptions.of(steps[1]).wait_seconds) == (True, 600)


def test_an_entry_without_steps_is_its_own_only_step(load):
    [watch] = load(entry(CHART)).watches
    assert (watch.steps, watch.step, watch.status_fields) == ((watch,), "", [])


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ([CHART, "values:", "  a:", "    b: '{{ spec.a'"], 7, "values.a.b: "),
        ([CHART, "values:", "  a: ['{{ sepc.a }}']"], 6, "values.a[0]: `sepc` is not defined; did you mean"),
        ([CHART, "values: {a: '{{ .Release.Name }}'}"], 5, "between {% raw %} and {% endraw %}"),
        ([CHART, "values: [a]"], 5, "must be a mapping"),
        ([CHART, "values: {a: '{{ outputs.db.host }}'}"], 5, "no earlier step is called 'db'"),
        ([CHART, "targetNamespace: Not_One"], 5, "is not a namespace's name"),
        ([CHART, "status: {conditions: 1}"], 5, "writes 'conditions' itself"),
        ([CHART, "status: {deployedRelease: 1}"], 5, "writes 'deployedRelease' itself"),
        (["role: app", "status: {a: 1}", "manageStatus: false"], 5, "can't go with `manageStatus: false`"),
        (["chart: '../{{ spec.a }}'"], 4, "only within the project"),
        (["chart: '/etc/{{ spec.a }}'"], 4, "only within the project"),
        (["chart: 'helm-charts/db-{{ spec.a }}'"], 4, "no chart whose path begins with 'helm-charts/db-'"),
        (["role: app", "steps: [{role: app}]"], 4, "can't stand beside `steps`"),
        (["values: {a: 1}", f"steps: [{{{CHART}}}]"], 4, "move it into the step"),
        (["steps:", "- name: empty"], 5, "the step has nothing to run"),
        (["steps:", "- app"], 5, "an item must have keys"),
        (["steps:", f"- {{role: app, {CHART}}}"], 5, "chart"),
        (["steps:", "- {role: app, name: a.b}"], 5, "is not a step's name"),
        (["steps:", "- role: app", f"- {CHART}"], 4, "both called 'app'"),
        (
            ["steps:", f"- {{{CHART}, values: '{{{{ outputs.later }}}}'}}", "- {role: app, name: later}"],
            5,
            "no earlier step is called 'later'",
        ),
        (["steps: [{role: app}]", "status: {a: '{{ outputs.ap }}'}"], 5, "did you mean 'app'?"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, lines, line, words):
    found = refusal(entry(*lines))
    assert f"watches.yaml:{line}: " in found
    assert words in found


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([CHART, "waitTimeout: 1m"], "neither `wait` nor `test`"),
        (["role: app", "values: {a: 1}"], "it applies to charts"),
        (["steps: [{role: app, wait: true}]"], "it applies to charts"),
    ],
)
def test_a_key_that_has_no_effect_is_a_warning(load, lines, words):
    [warning] = load(entry(*lines)).warnings
    assert words in warning


def test_an_expression_chooses_no_subchart_and_no_chart_that_is_linked_from_outside(project, load):
    charts = ("helm-charts/app-2", "helm-charts/app-2/charts/inner", "helm-charts/db", "../outside")
    write_files(project, {f"{folder}/Chart.yaml": "name: app" for folder in charts})
    (project / "helm-charts/app-3").symlink_to(project.parent / "outside")
    [watch] = load(entry("chart: helm-charts/app{{ spec.suffix }}")).watches
    assert list(watch.content.choices()) == ["helm-charts/app", "helm-charts/app-2"]
