import pytest

from watchkeeper.tools.scenarios.dependencies import DEPENDS_ON, in_order, name_of


def sample(kind, after=None):
    return {"kind": kind, "metadata": {"name": "x", "annotations": after and {DEPENDS_ON: after}}}


@pytest.mark.parametrize(
    ("samples", "waves"),
    [
        ([sample("A"), sample("B")], [["A/x", "B/x"]]),
        ([sample("C", "g/B/x"), sample("B", "g/A/x"), sample("A")], [["A/x"], ["B/x"], ["C/x"]]),
        ([sample("C", "g/namespaces/n/A/x, /B/x"), sample("A"), sample("B")], [["A/x", "B/x"], ["C/x"]]),
    ],
)
def test_a_sample_comes_after_those_that_it_depends_on(samples, waves):
    order = in_order(samples)
    assert ([list(map(name_of, wave)) for wave in order.waves], order.unplaced) == (waves, [])


@pytest.mark.parametrize(("after", "reason"), [("g/B/x", "form a circle"), ("g/A/typo", "with it: A/x, B/x")])
def test_a_dependency_that_never_comes_is_named(after, reason):
    [(obj, text)] = in_order([sample("A"), sample("B", after)]).unplaced
    assert name_of(obj) == "B/x"
    assert after.removeprefix("g/") in text
    assert reason in text
