"""A typed mutation must not remove what its model doesn't know, even inside a list."""

import pytest

from watchkeeper.api.edits import Edit

A, B = {"name": "a", "image": "1"}, {"name": "b", "image": "2"}
STORED = [A | {"new": "of a"}, B | {"new": "of b"}]


@pytest.mark.parametrize(
    ("after", "wanted"),
    [
        ([{"name": "first"}, A, B], [{"name": "first"}, *STORED]),
        ([B], STORED[1:]),
        ([B | {"image": "3"}, A], [STORED[1] | {"image": "3"}, STORED[0]]),
        ([{"name": "c"}, {"name": "b"}], [{"name": "c"}, {"name": "b", "new": "of b"}]),
    ],
)
def test_items_keep_their_unknown_fields(after, wanted):
    assert Edit({"items": [A, B]}, {"items": after}).applied_to({"items": STORED}) == {"items": wanted}


def test_nothing_is_taken_from_an_item_that_someone_else_put_there():
    edit = Edit({"items": [A]}, {"items": [A, B]})
    assert edit.applied_to({"items": STORED[1:]}) == {"items": [A, B]}
