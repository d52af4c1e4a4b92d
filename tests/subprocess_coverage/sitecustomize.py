"""Measures coverage in the subprocesses that run our code. `make test COVERAGE=1` puts this on PYTHONPATH.

Coverage's own `patch = ["subprocess"]` would also trace every process of Ansible, and that is slow.
"""

import os
import signal
import sys

_COMMANDS = ("operator", "ansible-operator", "helm-operator")
# Tracing slows the engine too, so it is measured only in these files, which reach most of its code.
_ENGINE_TESTS = tuple(
    f"tests/integration/backends/ansible/test_{name}.py" for name in ("examples", "messages")
)


def _is_measured(arguments):
    program = next((each for each in arguments if not each.startswith("-")), "")
    if program.endswith("/engine/server/boot.py"):
        return os.environ.get("PYTEST_CURRENT_TEST", "").startswith(_ENGINE_TESTS)
    return program == "watchkeeper" or program.rpartition("/")[2] in _COMMANDS


if _is_measured(sys.orig_argv[1:]):
    import coverage

    # The variable is set only for this call, or coverage would start in every child too.
    os.environ["COVERAGE_PROCESS_START"] = __file__.rpartition("/tests/")[0] + "/pyproject.toml"
    coverage.process_startup()
    del os.environ["COVERAGE_PROCESS_START"]
    # tests/conftest.py sends this to an operator that is about to be killed. Coverage saves in os._exit.
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(1))
