"""examples/cache on simulated pods."""

import shutil

from commands import json_of, run_command
from helpers import REPOSITORY

EXAMPLE = REPOSITORY / "examples/cache"


def test_its_scenarios_pass(tmp_path):
    # A rollback comes only after `waitTimeout`, and the example's own is meant for real image pulls.
    project = shutil.copytree(EXAMPLE, tmp_path / "cache")
    before, after = (project / "watches.yaml").read_text().split("waitTimeout: 2m")
    (project / "watches.yaml").write_text(f"{before}waitTimeout: 5s{after}")

    done = run_command(project, "test", "--no-samples", "--output=json")

    verdicts = {each["name"]: each["verdict"] for each in json_of(done)["results"]}
    assert verdicts == {f"tests/{name}.yaml": "passed" for name in ("account", "failed-test", "rollback")}
