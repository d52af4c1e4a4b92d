"""What `operator validate` says of a chart, with real Helm."""

import pytest

from charts import CHART
from helpers import Kind, write_files
from watchkeeper.backends.helm.authoring.commands import check
from watchkeeper.backends.helm.declaration import Chart, HelmOptions
from watchkeeper.project.watches.model import Watch


@pytest.mark.parametrize(
    ("files", "keys", "words"),
    [
        ({}, {}, None),
        ({"templates/x.yaml": "{{ required `set it` .Values.host }}"}, {}, None),
        ({"templates/x.yaml": "{{ .Values.database.host }}"}, {}, None),
        ({"templates/x.yaml": "\n\n{{ if }}"}, {}, "templates/x.yaml:2"),
        ({"Chart.yaml": CHART["Chart.yaml"] | {"dependencies": [{"name": "db"}]}}, {}, "missing in charts/"),
        (
            {
                "requirements.yaml": {"dependencies": [{"name": "db", "tags": ["a"]}]},
                "values.yaml": {"tags": {"a": False}},
            },
            {},
            None,
        ),
        ({"Chart.yaml": "version: 1.0.0"}, {}, "names no chart"),
        ({"charts/db-1.0.0.tgz": "no archive"}, {}, "is damaged"),
        ({"values.schema.json": '{"$ref": "file://./lost.json"}'}, {}, "lost.json"),
        ({}, {"override_values": {"a": "{{ nonsense }}"}}, '"nonsense" not defined'),
        ({}, {"override_values": {"a": "x,y"}}, "backslash before a comma"),
        ({}, {"release_name": "{{ .Spec.name }}"}, "{{ .Name }}"),
    ],
)
def test_validate_finds_what_no_resource_can_mend(tmp_path, files, keys, words):
    chart = Chart(write_files(tmp_path, CHART | files))
    errors = check(Watch(Kind().gvk, chart, "watches.yaml:1", options=(HelmOptions(**keys),)))
    assert [words in error for error in errors] == ([] if words is None else [True])
