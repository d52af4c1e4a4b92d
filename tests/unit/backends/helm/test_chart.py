"""A chart's folder, and which versions of Helm are accepted."""

from types import SimpleNamespace

import pytest

from charts import CHART
from helpers import write_files
from watchkeeper.backends.helm import binary
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart.folder import ChartFolder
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
