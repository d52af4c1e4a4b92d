import functools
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


def find(answers):
    return next(answers)


def find_or_none(answers):
    return next(answers) or None


@functools.wraps(find)
def decorated(answers):
    return find(answers)


class Finder:
    def __call__(self, answers):
        if found := next(answers):
            return found
        return None


@pytest.mark.parametrize("finder", [find, find_or_none, decorated, Finder(), Finder().__call__, next])
def test_a_check_that_returns_a_value_is_waited_for(finder):
    assert eventually(functools.partial(finder, iter([None, None, "found"]))) == "found"


def test_a_def_that_finds_nothing_fails():
    def missing():
        return {}.get("a")

    for wait in (eventually, consistently):
        with pytest.raises(AssertionError, match="missing returned None"):
            wait(missing, 0)


def test_a_function_that_only_asserts_passes_however_it_is_wrapped():
    def asserts(values):
        with pytest.raises(KeyError):
            values["absent"]
        if not values:
            return
        assert all(value > 0 for value in values.values())

    wrapper = functools.wraps(asserts)(lambda values: asserts(values))
    for check in (functools.partial(asserts, {}), functools.partial(wrapper, {"a": 1})):
        assert eventually(check, timeout=0) is None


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
