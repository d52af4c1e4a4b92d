"""Runs some of the tests with the lowest version of each dependency that pyproject.toml allows."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

REPOSITORY = Path(__file__).parents[1]
ENVIRONMENT = REPOSITORY / ".venv-floors"
_TEST_TOOLS = ("hypothesis", "psutil", "pytest-asyncio", "pytest-timeout")
# Between them, these use every dependency for what the product needs of it.
_TESTS = (
    "tests/integration/backends/ansible/test_examples.py::test_memcached_follows_its_spec",
    "tests/integration/tools/local/test_reload.py::test_a_terminal_gets_a_live_table",
    "tests/integration/manager/test_observability.py::test_a_run_is_traced_with_its_tasks_and_calls",
    "tests/integration/backends/python/test_generated_crds.py",
    "tests/integration/webhooks/test_examples.py::test_myapp_is_defaulted_and_validated",
    "tests/unit/backends/ansible/test_user_metrics.py",
    "tests/unit/manager/test_settings.py",
    "tests/unit/kube/test_connection.py",
    "tests/unit/project/watches/test_as_people_write_it.py",
    "tests/unit/project/watches/test_keys.py",
    "tests/unit/proxy",
    "tests/unit/backends/python",
    "tests/integration/tools/scaffold/test_projects.py",
    "tests/integration/cli/test_completion.py",
    "tests/integration/kube/test_yaml_rules.py",
    "tests/unit/webhooks",
    "tests/unit/tools/validate",
)


def install() -> Path:
    python = ENVIRONMENT / "bin/python"
    uv = [find_uv_bin(), "--quiet", "--directory", REPOSITORY]
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, ENVIRONMENT], check=True)
    into = [*uv, "pip", "install", "--python", python]
    lowest = [
        "--resolution=lowest-direct",
        "--requirements=pyproject.toml",
        "--extra=sandbox",
        "--extra=tracing",
    ]
    subprocess.run([*into, *lowest], check=True)
    # Only the product's own dependencies are held down; the tools of its tests must fit those.
    floors = ENVIRONMENT / "floors.txt"
    floors.write_bytes(subprocess.check_output([find_uv_bin(), "pip", "freeze", "--python", python]))
    subprocess.run([*into, "--constraints", floors, "--editable", ".", *_TEST_TOOLS], check=True)
    return python


def main() -> int:
    python = install()
    arguments = sys.argv[1:] or _TESTS
    return subprocess.run([python, "-m", "pytest", "-q", *arguments], cwd=REPOSITORY).returncode


if __name__ == "__main__":
    sys.exit(main())
