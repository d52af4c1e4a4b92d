"""`validate` refuses and prunes what the API server does."""

import pytest

from helpers import Kind
from sample_cases import CASES, SCHEMA
from watchkeeper.testing import ApiError
from watchkeeper.tools.validate.pruning import as_stored
from watchkeeper.tools.validate.samples import check_sample

KIND = Kind()
SAMPLES = {name: KIND.new(spec={name: case.value}) for name, case in CASES.items()} | {
    "badName": KIND.new("Not_A_Name"),
    "dottedName": KIND.new("a.b-c"),
    "numberAsLabel": KIND.new(labels={"version": 1}),
    "emptyLabels": KIND.new(labels=None),
    "ignoredStatus": KIND.new() | {"status": {"a": 1}},
}


@pytest.fixture(scope="module")
def crds(sandbox):
    sandbox.install_crds([KIND.crd(SCHEMA)])
    return [KIND.crd(SCHEMA)]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_verdict_and_the_stored_spec_are_the_api_servers(module_cluster, crds, name):
    sample = SAMPLES[name]
    errors = check_sample(sample, crds).errors
    try:
        created = module_cluster.create(sample, dry_run=True)
    except ApiError as refusal:
        assert errors and refusal.status in (400, 422), refusal
    else:
        assert not errors
        assert as_stored(sample, SCHEMA)[0]["spec"] == created["spec"]
