import json

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.kube.patches.json_patch import json_patch

KEYS = st.sampled_from(["a", "b", "", "0", "-", "x/y", "~", "~1"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, "", "a"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(VALUES, VALUES)
def test_applying_the_patch_gives_the_new_object(old, new):
    old, new = {"spec": old}, {"spec": new}
    patched = jsonpatch.apply_patch(old, list(json_patch(old, new)))
    assert json.dumps(patched, sort_keys=True) == json.dumps(new, sort_keys=True)


def test_an_insertion_at_the_front_is_one_operation():
    old = {"init": [{"name": "a"}, {"name": "b"}]}
    new = {"init": [{"name": "first"}, *old["init"]]}
    assert list(json_patch(old, new)) == [{"op": "add", "path": "/init/0", "value": {"name": "first"}}]


def test_true_is_not_one():
    assert list(json_patch({"a": [[1]]}, {"a": [[True]]})) == [
        {"op": "replace", "path": "/a/0/0", "value": True}
    ]
