"""Where a revision stands under `wait` and `test`."""

import pytest

from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, Revision
from watchkeeper.backends.helm.release.trial import TRIAL_LABEL, Standing, Trial, still_stands, terms_of


def revision(number, label=None):
    labels = {"version": str(number), INPUTS_LABEL: "in"} | ({TRIAL_LABEL: label} if label else {})
    return Revision({"metadata": {"labels": labels}})


@pytest.mark.parametrize(
    ("label", "trial"),
    [
        ("v1-pending-0", Trial(Standing.PENDING)),
        ("v1-pending-12", Trial(Standing.PENDING, 12)),
        ("v1-failed-3-ab12", Trial(Standing.FAILED, 3, "ab12")),
        ("v1-over-0", Trial()),
    ],
)
def test_the_stored_label(label, trial):
    assert (Trial.of(revision(1, label)), trial.labels) == (trial, {TRIAL_LABEL: label})


@pytest.mark.parametrize(
    ("deployed", "fallback"),
    [
        (None, 0),
        (revision(4), 4),
        (revision(4, "v1-over-0"), 4),
        (revision(4, "v1-pending-2"), 2),
        (revision(4, "v1-pending-0"), 0),
        (revision(4, "v1-failed-0-ab12"), 0),
    ],
)
def test_only_a_revision_that_did_not_fail_or_wait_is_one_to_go_back_to(deployed, fallback):
    assert Trial.after(deployed) == Trial(Standing.PENDING, fallback)


def test_a_failure_stands_until_the_inputs_or_the_terms_change():
    plain, asked = {"metadata": {}}, {"metadata": {"annotations": {"watchkeeper.dev/reconcile-at": "now"}}}
    terms = terms_of(HelmOptions(wait=True), plain)
    failed = revision(2, f"v1-failed-1-{terms}")
    assert still_stands(failed, "in", terms)
    assert not still_stands(failed, "other", terms)
    for options, resource in [
        (HelmOptions(wait=True), asked),
        (HelmOptions(wait=True, wait_timeout=1200), plain),
        (HelmOptions(test=True), plain),
        (HelmOptions(), plain),
    ]:
        assert not still_stands(failed, "in", terms_of(options, resource))
