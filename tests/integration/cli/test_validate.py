"""The output and exit status of `operator validate`."""

from click.testing import CliRunner

from helpers import write_files
from watchkeeper.cli.main import main


def test_validate_passes_with_a_warning_unless_strict_and_fails_on_an_error(tmp_path, monkeypatch):
    watches = "- {version: v1, kind: Pod, role: app, prun: true}"
    monkeypatch.chdir(write_files(tmp_path, {"watches.yaml": watches, "roles/app/tasks/main.yml": "[]"}))
    result = CliRunner().invoke(main, ["validate"])
    assert (result.exit_code, result.stdout) == (0, "watches.yaml:1: Pod (v1) is valid\n")
    assert "did you mean 'prune'?" in result.stderr
    assert CliRunner().invoke(main, ["validate", "--strict"]).exit_code == 1
    result = CliRunner().invoke(main, ["validate", "--watches-file=none.yaml"])
    assert (result.exit_code, "none.yaml does not exist" in result.stderr) == (1, True)
