"""examples/cache on simulated pods."""

import shutil

import pytest

from commands import json_of, run_command
from helpers import REPOSITORY

EXAMPLE = REPOSITORY / "examples/cache"


@pytest.fixture
def project(tmp_path):
    # A rollback comes only after `waitTimeout`, and the example's own is meant for real image pulls.
    project = shutil.copytree(EXAMPLE, tmp_path / "cache")
    before, after = (project / "watches.yaml").read_text().split("waitTimeout: 2m")
    (project / "watches.yaml").write_text(f"{before}waitTimeout: 5s{after}")
    return project


@pytest.mark.slow
def test_its_scenarios_pass(project):
    done = run_command(project, "test", "--no-samples", "--output=json")

    verdicts = {each["name"]: each["verdict"] for each in json_of(done)["results"]}
    assert verdicts == {f"tests/{name}.yaml": "passed" for name in ("account", "failed-test", "rollback")}


@pytest.mark.slow
def test_its_role_is_exact_and_needs_nothing_outside_the_namespace(project):
    for name in ("failed-test", "rollback"):  # These take the longest.
        (project / f"tests/{name}.yaml").unlink()
    result = json_of(run_command(project, "rbac", "--check", "--strict", "--output=json"))
    assert (result["proved"], [role["kind"] for role in result["roles"]]) == (True, ["Role"])
