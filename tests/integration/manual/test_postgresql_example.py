"""examples/postgresql on simulated pods. tests/e2e/test_postgresql.py runs it with real PostgreSQL."""

import re

import pytest

from commands import json_of, run_command
from helpers import REPOSITORY

EXAMPLE = REPOSITORY / "examples/postgresql"


@pytest.mark.slow
def test_its_scenarios_pass():
    done = run_command(
        EXAMPLE, "test", "--no-samples", "--output=json", env={"ANSIBLE_GATHERING": "explicit"}
    )

    verdicts = {each["name"]: each["verdict"] for each in json_of(done)["results"]}
    assert verdicts == {f"tests/{name}.yaml": "passed" for name in ("backups", "failed-upgrade", "upgrade")}


def test_the_guide_includes_its_files_and_has_no_copies():
    guide = (REPOSITORY / "docs/how-to/database.md").read_text()
    blocks = re.findall(r'^```(?:yaml|bash|jinja)(?: title="(.*)")?\n(.*)\n', guide, re.MULTILINE)
    tasks = {str(path.relative_to(EXAMPLE)) for path in EXAMPLE.glob("roles/*/tasks/*.yml")}

    assert [line for _, line in blocks] == [f'--8<-- "examples/postgresql/{title}"' for title, _ in blocks]
    assert tasks <= {title for title, _ in blocks}
