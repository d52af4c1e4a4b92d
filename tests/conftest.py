"""The fixtures come from the public plugin, watchkeeper.testing.plugin, and the helpers from helpers.py."""

import logging
import os
import signal
from contextlib import suppress

import pytest
import structlog

from watchkeeper import testing

collect_ignore = ["e2e", "promises"]  # Only when named, as `make test-e2e` and `make test-promises` do.


@pytest.fixture(scope="session", autouse=True)
def _no_cluster_of_the_developer(tmp_path_factory):
    """A test that forgets to name the sandbox must fail, not act on somebody's real cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_logger_is_cached():
    """A cached logger keeps the settings of the first test that used it, and so escapes `capture_logs`."""
    configure, uncached = structlog.configure, {"cache_logger_on_first_use": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(structlog, "configure", lambda **settings: configure(**settings | uncached))
        yield


@pytest.fixture(autouse=True)
def _logging_is_restored():
    """A command that a test runs in this process configures the logging of all of it."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    yield
    structlog.reset_defaults()
    logging.captureWarnings(False)
    root.handlers[:] = handlers
    root.setLevel(level)


@pytest.fixture(scope="session", autouse=True)
def _operators_save_their_coverage(pytestconfig):
    """`Operator` ends its process with SIGKILL, which would lose what coverage has measured in it."""
    if not pytestconfig.getoption("--cov", None):
        yield
        return
    kill = testing.Operator.__exit__

    def save_and_kill(operator, *error):
        # An operator may never have started, or may be stopped or stuck.
        with suppress(AttributeError, AssertionError):
            if operator.exit_code is None:
                os.kill(operator.pid, signal.SIGUSR1)
                testing.eventually(lambda: operator.exit_code is not None, timeout=10)
        kill(operator, *error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(testing.Operator, "__exit__", save_and_kill)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """The examples' tests are slow ones here. They carry no mark, so that plain `pytest` runs them there."""
    for item in items:
        if item.path.is_relative_to(config.rootpath / "examples"):
            item.add_marker("slow")
