"""`reconcilers` and `finalizeOnDeselect`."""

import pytest

HEAD = {"group": "example.com", "version": "v1", "kind": "Site"}
DNS, WEB = ({"handler": f"site:{name}"} for name in ("dns", "web"))


def test_reconcilers_are_named_steps_and_each_adds_to_the_time_of_a_run(load):
    [watch] = load([HEAD | {"reconcilers": [DNS, WEB], "timeout": "10s"}]).watches
    assert [(each.step, each.timeout) for each in watch.steps] == [("dns", 10), ("web", 10)]
    assert watch.run_timeout == 30


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reconcilers": [DNS], "steps": [WEB]}, "keep one of the two lists"),
        ({"reconcilers": [DNS], **WEB}, "move it into the reconciler that it is for"),
        ({"reconcilers": [DNS | {"name": "a-b"}, WEB | {"name": "a_b"}]}, "would share ABReady"),
        ({"reconcilers": [DNS], "status": {"a": "{{ outputs.dns }}"}}, "reconcilers give no `outputs`"),
        ({**DNS, "finalizeOnDeselect": True}, "needs a `selector`"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(refusal, keys, message):
    assert message in refusal([HEAD | keys])


def test_a_second_entry_for_a_kind_is_pointed_to_reconcilers(refusal):
    assert "with `reconcilers` if both should run" in refusal([HEAD | DNS, HEAD | WEB])
