"""Which of several operators the API server is told to call."""

import pytest

from watchkeeper.testing.registration import divide


@pytest.mark.parametrize(
    ("offers", "shares"),
    [
        pytest.param([(False, "ac")], ["ac"], id="one that is down keeps its webhooks"),
        pytest.param([(True, "ac"), (True, "ac")], ["ac", ""], id="a second replica stands by"),
        pytest.param([(False, "ac"), (True, "ac")], ["", "ac"], id="it takes over"),
        pytest.param([(False, "ac"), (True, "bc")], ["a", "bc"], id="only what it offers too"),
        pytest.param([(True, ""), (False, "ac")], ["", "ac"], id="one that offers nothing gets nothing"),
    ],
)
def test_each_duty_goes_to_one_operator(offers, shares):
    assert divide(offers) == [set(share) for share in shares]
