"""`runOnStart` and `rollout`."""

import pytest

from watchkeeper.project.watches.rollout import Rollout

ENTRY = "- {group: a.example.com, version: v1, kind: App, role: app,\n   %s}\n"


def test_the_values(load):
    keys = "runOnStart: Changed, rollout: {maxUnavailable: 3, canary: {matchLabels: {a: b}}, timeout: 1h}"
    [watch] = load(ENTRY % keys).watches
    found = watch.run_on_start, watch.rollout.max_unavailable.of(99), str(watch.rollout.canary)
    assert (*found, watch.rollout.seconds) == ("changed", 3, "a in (b)", 3600)


def test_an_empty_rollout_takes_one_at_a_time(load):
    [watch] = load(ENTRY % "rollout: {}").watches
    assert (watch.rollout, watch.rollout.max_unavailable.of(99), watch.rollout.seconds) == (Rollout(), 1, 600)


@pytest.mark.parametrize(
    ("text", "total", "limit"),
    [("10%", 200, 20), ("'10 %'", 19, 1), ("1%", 0, 1), ("100%", 7, 7), ("'2'", 1, 2)],
)
def test_a_percentage_is_rounded_down_but_not_to_nothing(load, text, total, limit):
    [watch] = load(ENTRY % f"rollout: {{maxUnavailable: {text}}}").watches
    assert watch.rollout.max_unavailable.of(total) == limit


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("runOnStart: never", "use one of always, changed"),
        *(
            (f"rollout: {{maxUnavailable: {each}}}", "1% to 100%")
            for each in ("0", "0%", "101%", "-1", "0.5")
        ),
        ("rollout: {timeout: 0s}", "must be more than 0"),
        ("rollout: true", "must be a mapping"),
        ("rollout: {}, runOnce: true", "can't go with `runOnce`"),
        ("rollout: {}, manageStatus: false", "needs the conditions"),
    ],
)
def test_mistakes(refusal, keys, error):
    assert error in refusal(ENTRY % keys)


def test_a_built_in_kind_has_no_rollout(refusal):
    assert "which a Secret doesn't get" in refusal("- {version: v1, kind: Secret, role: app, rollout: {}}")
