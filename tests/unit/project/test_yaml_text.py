import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.yaml_text import Document
from watchkeeper.support.errors import UserError


@pytest.mark.parametrize(
    ("before", "path", "after"),
    [
        ("# top\n", [], "# top\n- x\n"),
        ("---\n# top\n", [], "---\n# top\n- x\n"),
        ("[]\n# end\n", [], "- x\n# end\n"),
        ("- a  # one\n\n#+marker\n", [], "- a  # one\n- x\n\n#+marker\n"),
        ("- a", [], "- a\n- x\n"),
        ("l:\n- a\n# next\nm: 1\n", ["l"], "l:\n- a\n- x\n# next\nm: 1\n"),
        (
            "l:\n    -   a: 1\n        # inner\nm: 1\n",
            ["l"],
            "l:\n    -   a: 1\n        # inner\n    - x\nm: 1\n",
        ),
        ("l: [a] # own\n# next\nm: 1\n", ["l"], "l: # own\n  - a\n  - x\n# next\nm: 1\n"),
        ("l:\nm: 1\n", ["l"], "l:\n  - x\nm: 1\n"),
        ("- m: 1  # one\n- m: 2\n", [0, "l"], "- m: 1  # one\n  l:\n    - x\n- m: 2\n"),
        ("- {m: 1}  # one\n- m: 2  # two\n", [0, "l"], "- m: 1\n  l:\n    - x  # one\n- m: 2  # two\n"),
        ("l:\n- |\n  # text\n---\nl: []\n", ["l"], "l:\n- |\n  # text\n- x\n---\nl: []\n"),
    ],
)
def test_appending_leaves_the_rest_as_it_was_written(before, path, after):
    document = Document(before, "file")
    document.append(path, ["x"])
    assert document.text == after


def test_an_edit_that_would_also_change_an_alias_is_refused():
    with pytest.raises(UserError, match="can't be edited safely"):
        Document("a: &x [1]\nb: *x\n", "file").put(["a"], [2])
    with pytest.raises(UserError, match="can't be edited safely"):
        Document("a: &x\n  c: 1\nb: *x\n", "file").put(["a", "c"], 2)


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o7", "089", "no", "1.10", ""])
def test_text_that_go_would_read_as_something_else_is_quoted(text):
    assert dump([text])[2] in "'\""


keys = st.sampled_from("abc")
trees = st.recursive(
    st.sampled_from([1, None, "x", "two\nlines", "# no"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.dictionaries(keys, st.dictionaries(keys, trees)), keys, keys, trees, st.sampled_from([False, None]))
def test_put_sets_one_value_in_any_layout(data, outer, inner, value, flow_style):
    document = Document(f"# top\n{yaml.safe_dump(data, default_flow_style=flow_style)}# end\n", "file")
    document.put([outer, inner], value)
    assert (yaml.safe_load(document.text).get(outer) or {}).get(inner) == value
    assert document.text.startswith("# top\n")
    assert document.text.endswith("# end\n")
