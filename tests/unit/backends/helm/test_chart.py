"""A chart's folder, and what `operator validate` says of it."""

from types import SimpleNamespace

import pytest

from charts import CHART
from helpers import Kind, write_files
from watchkeeper.backends.helm import binary
from watchkeeper.backends.helm.authoring.check import check
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.backends.helm.declaration import Chart, HelmOptions
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError


def test_only_files_that_helm_loads_change_the_digest(tmp_path):
    folder = ChartFolder(
        write_files(tmp_path, CHART | {".helmignore": "# Editors\r\n*.swp\r\n.git/\r\n/docs/*.png"}), tmp_path
    )
    before = folder.facts.digest
    write_files(tmp_path, {"templates/main.swp": "", ".git/HEAD": "", "docs/a.png": ""})
    assert folder.refresh().digest == before
    write_files(tmp_path, {"docs/deeper/a.png": ""})
    assert folder.refresh().digest != before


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


async def test_a_helm_that_is_too_old_is_refused(tmp_path, monkeypatch):
    program = write_files(tmp_path, {"helm": "#!/bin/sh\necho v3.9.4+gdbc6d8e\n"}) / "helm"
    program.chmod(0o755)
    monkeypatch.setattr(programs, "find", lambda name: program)
    with pytest.raises(UserError, match=r"need 3\.13 or later"):
        await Helm.find(tmp_path)


@pytest.mark.parametrize(("version", "warnings"), [("v3.19.0", 0), ("v4.2.0", 1)])
async def test_a_helm_of_another_major_version_than_the_images_is_warned_of(
    tmp_path, monkeypatch, version, warnings
):
    program = write_files(tmp_path, {"helm": f"#!/bin/sh\necho {version}\n"}) / "helm"
    program.chmod(0o755)
    monkeypatch.setattr(programs, "find", lambda name: program)
    said = []
    monkeypatch.setattr(binary, "log", SimpleNamespace(warning=said.append), raising=False)
    await Helm.find(tmp_path)
    assert ["put Helm 3 first on PATH" in each for each in said] == [True] * warnings
