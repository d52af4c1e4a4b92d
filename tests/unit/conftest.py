"""Unit tests run anywhere: they need no control plane, no network and no fetched program."""

import pytest

from watchkeeper.support import programs


def _refuse(what):
    pytest.fail(f"a unit test may not use {what}; move the test to tests/integration", pytrace=False)


@pytest.fixture(scope="session")
def sandbox():
    """Replaces the plugin's fixture, on which every fixture with a cluster or an operator depends."""
    _refuse("the sandbox")


@pytest.fixture(scope="module", autouse=True)
def _no_fetched_programs():
    """This also stops a test that starts a `Sandbox` of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "find", lambda name, **_: _refuse(name))
        yield
