"""What `validate` says of a CRD that has no room for the status that an entry writes."""

import pytest

from charts import chart_files
from helpers import FREE_FORM, Kind, write_project
from sample_cases import mapping
from watchkeeper.project.project import Project
from watchkeeper.tools.validate.status import check_status

KIND = Kind()
TYPED = mapping(status=mapping(endpoint={"type": "string"}))


@pytest.mark.parametrize(
    ("keys", "schema", "dropped"),
    [
        ({"chart": "chart"}, TYPED, []),
        ({"chart": "chart", "status": {"endpoint": "a", "port": 1}}, TYPED, ["port"]),
        ({"chart": "chart", "status": {"port": 1}}, mapping(), ["port"]),
        ({"steps": [{"chart": "chart"}]}, TYPED, ["deployedRelease", "releases"]),
        ({"steps": [{"chart": "chart"}], "status": {"port": 1}}, FREE_FORM, []),
    ],
)
def test_a_field_that_the_api_server_would_drop_is_named(tmp_path, keys, schema, dropped):
    write_project(tmp_path, [KIND.watch(**keys)], chart_files() | {"deploy/crds/crd.yaml": KIND.crd(schema)})
    warnings = check_status(Project(tmp_path))
    assert [each.partition("has no status.")[2].partition(",")[0] for each in warnings] == dropped
