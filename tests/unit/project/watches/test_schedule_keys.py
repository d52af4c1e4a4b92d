"""`schedule`, `timeZone`, `retries` and the other keys for work that takes many runs."""

import pytest

from watchkeeper.project.expressions import ExpressionError
from watchkeeper.support.cron import Cron

ENTRY = "- {group: a.example.com, version: v1, kind: App, role: app,\n   %s}\n"


@pytest.fixture
def entry(load):
    return lambda keys: load(ENTRY % keys).watches[0]


def resource(**spec):
    return {"metadata": {"name": "a"}, "spec": spec}


def test_the_values(entry):
    watch = entry("retries: 0, keepPreviousSpec: yes, watchReadResources: All, watchDependentResources: no")
    assert (watch.retries, watch.keep_previous_spec, watch.watch_read_resources) == (0, True, "all")
    assert watch.schedule.cron_for(resource()) is None


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("schedule: '61 * * * *'", "schedule: '61 * * * *' is not a cron line (bad minute)"),
        ("schedule: nightly", "wrong number of fields"),
        ("schedule: '0 0 30 2 *'", "bad day-of-month"),
        ("schedule: '{{ spec.a'", "is not valid Jinja"),
        ("schedule: '{{ spce.a }}'", "`spce` is not defined; did you mean 'spec'?"),
        ("schedule: '{{ spec.a | nofilter }}'", "No filter named 'nofilter'"),
        ("schedule: '@daily', timeZone: Mars/Olympus", "timeZone: 'Mars/Olympus' is not a time zone"),
        ("schedule: '0 30 1 * * *', timeZone: Europe/Berlin", "works only in UTC"),
        ("schedule: '@daily', runOnce: true", "can't go with `runOnce`"),
        ("retries: -1", "retries: '-1' is not allowed"),
        ("watchReadResources: some", "use true, false or all"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, keys, error):
    found = refusal(ENTRY % keys)
    assert "watches.yaml:2: " in found
    assert error in found


FROM_SPEC = "schedule: '{{ spec.backup.at }}', timeZone: '{{ spec.zone }}'"


@pytest.mark.parametrize(
    ("spec", "cron"),
    [
        ({}, None),
        ({"backup": {"at": None}}, None),
        ({"backup": {"at": " "}}, None),
        ({"backup": {"at": " 0  3 * * *\n"}}, Cron("0 3 * * *", "UTC")),
        ({"backup": {"at": "@daily"}, "zone": "Asia/Tokyo"}, Cron("0 0 * * *", "Asia/Tokyo")),
    ],
)
def test_an_expression_gives_a_line_or_nothing(entry, spec, cron):
    assert entry(FROM_SPEC).schedule.cron_for(resource(**spec)) == cron


@pytest.mark.parametrize(
    ("line", "zone"),
    [
        *((line, "UTC") for line in (3, True, ["@daily"], "{{ '@daily' }}", "1," * 999, "0 0 * * 1#1,2/2,L")),
        *((line, "UTC") for line in ("0 0 * * 1#1/2", "0 0 * * 5L/2", "0 0 31 4,6 */7", "0 0 L-3 * *")),
        *(("@daily", zone) for zone in ("../../etc/passwd", "/etc/passwd", "Europe", "a\0b", "x" * 999, 5)),
    ],
)
def test_whatever_a_spec_holds_is_refused_in_words(entry, line, zone):
    with pytest.raises((ValueError, ExpressionError), match=r"is not a (cron line|time zone)"):
        entry(FROM_SPEC).schedule.cron_for(resource(backup={"at": line}, zone=zone))
