import pytest

from watchkeeper.kube import codec


@pytest.mark.parametrize("innermost", [[], {}, [1], {"a": "\n" + " " * 999}, [2**70]])
@pytest.mark.parametrize("depth", [1, 2, 100, 101, 300])
def test_the_depth_is_exact_at_the_limit(depth, innermost):
    value = innermost
    for level in range(depth - 1):
        value = {"a": value} if level % 2 else [0, value]
    assert (codec.nests_deeper_than(value, depth - 1), codec.nests_deeper_than(value, depth)) == (True, False)
