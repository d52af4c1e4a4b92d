"""The guards in conftest.py."""

import pytest

from watchkeeper.support import programs


def test_a_unit_test_that_asks_for_the_sandbox_fails(request):
    with pytest.raises(pytest.fail.Exception, match="may not use the sandbox"):
        request.getfixturevalue("sandbox")


def test_a_unit_test_that_asks_for_a_fetched_program_fails():
    with pytest.raises(pytest.fail.Exception, match="may not use helm"):
        programs.find("helm", major=3)
