import base64

import pytest

from commands import workload
from helpers import config_map
from watchkeeper.proxy.masking import Masker
from watchkeeper.support.terminal import printable
from watchkeeper.tools.plan.differences import differences
from watchkeeper.tools.scenarios.matching import unmet_commands, unmet_conditions, unmet_fields


def stored_secret(**texts):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    notes = {"kubectl.kubernetes.io/last-applied-configuration": str(texts)}
    return config_map("a", data, annotations=notes) | {"kind": "Secret"}


def lines(before, after, mask=None):
    return [line for each in differences(before, after, mask or Masker()) for line in each.lines()]


def test_list_items_are_compared_by_name():
    before = workload("a", env=[{"name": "A", "value": "1"}, {"name": "B", "value": "2"}])
    after = workload("a", env=[{"name": "B", "value": "3"}])
    path = "spec.template.spec.containers[main].env"
    assert lines(before, after) == [
        f"- {path}[A]:",
        "-   name: A",
        '-   value: "1"',
        f'~ {path}[B].value: "2" -> "3"',
    ]


def test_a_new_order_is_a_difference():
    env = [{"name": "A"}, {"name": "B"}]
    assert lines(workload("a", env=env), workload("a", env=env[::-1]))


def test_a_secret_shows_which_keys_change_and_no_value():
    before, after = stored_secret(pin="123", same="x"), stored_secret(pin="456", same="x", new="7")
    assert lines(before, after) == ["~ data.pin: (a secret value changes)", '+ data.new: "********"']


def test_a_secret_value_is_masked_in_other_objects_and_still_counts_as_a_change():
    mask = Masker()
    lines(stored_secret(a="old-password"), stored_secret(a="new-password"), mask)
    before, after = (config_map("a", {"url": f"db://{age}-password"}) for age in ("old", "new"))
    assert lines(before, after, mask) == ["~ data.url: (a secret value changes)"]


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[2Jb\n") == "a\\x1b[2Jb\n"


OBJECT = config_map("a") | {
    "spec": {"on": True, "tags": ["a", "b"], "ports": [{"name": "x", "port": 1}, {"name": "y", "port": 2}]}
}


@pytest.mark.parametrize(
    ("spec", "faults"),
    [
        ({"tags": ["b"], "ports": [{"port": 2}], "gone": None, "none": []}, []),
        ({"on": 1}, ["spec.on: expected 1, found true"]),
        ({"on": None}, ["spec.on: expected nothing, found true"]),
        ({"tags": []}, ['spec.tags: expected [], found ["a", "b"]']),
        ({"tags": ["c"]}, ['spec.tags: expected ["c"], found ["a", "b"]']),
        ({"ports": [{"name": "y", "port": 1}]}, ["spec.ports[y].port: expected 1, found 2"]),
        ({"deep": {"er": 1}}, ["spec.deep.er: expected 1, found nothing"]),
        ({"deep": {}}, ["spec.deep: expected {}, found nothing"]),
    ],
)
def test_has_is_a_subset(spec, faults):
    assert unmet_fields(OBJECT, {"spec": spec}, Masker()) == faults


def test_a_secret_that_differs_shows_neither_value():
    faults = unmet_fields(stored_secret(pin="123"), {"stringData": {"pin": "456"}}, Masker())
    assert faults == ['stringData.pin: expected "********", found "********"']


def test_a_condition_of_an_older_generation_does_not_count():
    status = {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}
    wanted = {"Ready": {"status": "True"}}
    assert unmet_conditions(config_map("a", generation=1) | {"status": status}, wanted) == []
    assert unmet_conditions(config_map("a", generation=2) | {"status": status}, wanted) == [
        "condition Ready: it is about generation 1, not 2"
    ]


@pytest.mark.parametrize(
    ("patterns", "count", "fault"),
    [
        (["backup", "migrate *"], None, ""),
        (["migrate 2", "backup"], None, 'Expected the command "backup" after the one before it'),
        (["backup", "backup"], None, 'Expected the command "backup" after the one before it'),
        (["restore"], None, 'Expected the command "restore"'),
        (["migrate *"], 2, ""),
        (["migrate *"], 1, 'Expected 1 of the command "migrate *", found 2'),
        (["drop*", "restore"], 0, ""),
        (["drop*", "backup"], 0, 'Expected 0 of the command "backup", found 1'),
    ],
)
def test_commands_are_compared_in_order_and_by_count(patterns, count, fault):
    assert unmet_commands(["backup", "migrate 1", "migrate 2"], patterns, count) == fault
