"""Fetching a program from conda-forge."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_processes_that_fetch_at_once_share_one_download_and_never_load_rattler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WATCHKEEPER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    script = "import sys, watchkeeper.support.programs as p\n"
    script += "print(p.find('helm', major=3), 'rattler' in sys.modules)"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    fetchers = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(3)]
    outputs, messages = zip(*(each.communicate() for each in fetchers), strict=True)
    assert "".join(messages).count("Fetching helm 3") == 1
    [output] = set(outputs)
    helm, has_rattler = output.split()
    assert has_rattler == "False"
    assert subprocess.check_output([helm, "version", "--short"], text=True).startswith("v3.")
