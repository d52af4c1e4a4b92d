import subprocess
import sys

import pytest

from watchkeeper.testing import consistently, eventually


def test_eventually_returns_the_first_passing_result():
    answers = iter([None, False, [], "found"])
    assert eventually(lambda: next(answers)) == "found"


def test_eventually_raises_the_last_failure():
    attempts = []

    def check():
        attempts.append(None)
        raise KeyError(len(attempts))

    with pytest.raises(KeyError) as raised:
        eventually(check, timeout=0.1)
    assert raised.value.args == (len(attempts),)


def test_none_passes_only_from_a_function_that_asserts():
    def asserts():
        assert sys.version_info.major == 3

    eventually(asserts, timeout=0)
    with pytest.raises(AssertionError, match="returned None"):
        eventually(lambda: None, timeout=0)


def test_consistently_raises_the_first_failure():
    answers = iter([True, False])
    with pytest.raises(AssertionError, match="returned False"):
        consistently(lambda: next(answers), seconds=0.1)


def test_an_async_check_is_refused():
    async def check():
        raise AssertionError

    with pytest.raises(TypeError, match="plain function"):
        eventually(check)


def test_the_plugin_imports_nothing_heavy():
    script = "import sys, watchkeeper.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"aiohttp", "cryptography", "kubernetes", "pydantic", "yaml"} & set(loaded)
