"""Which edits of a resource lose its record, and what is then put back."""

import json

import pytest

from watchkeeper.controller.record.writer import Pending, lost_record

STORED = {
    "record": json.dumps({"format": 2, "inventory": {"v1/ConfigMap": {"n/a": "old"}}}),
    "ran-once": "v1/u/1/",
    "inventory": json.dumps({"v1": {}}),
    "history": json.dumps({"format": 1, "runs": [{"result": "succeeded"}]}),
}


def having(keys):
    notes = {f"watchkeeper.dev/{key}": STORED[key] for key in keys.split()}
    metadata = {"name": "a", "uid": "u", "generation": 1, "annotations": notes}
    return {"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata}


@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [
        ("", "", False),
        ("record ran-once", "record ran-once", False),
        ("record ran-once", "", True),
        ("record ran-once", "record", True),
        ("record ran-once", "ran-once", True),
        ("inventory", "", True),
        ("history", "", True),
        ("history inventory ran-once", "record ran-once", False),
    ],
)
def test_which_edits_lose_the_record(before, after, is_lost):
    assert lost_record(having(before), having(after)) is is_lost


def test_what_was_lost_counts_as_stored_but_does_not_undo_a_later_run():
    old, pending = having("record ran-once history"), Pending()
    pending.restore(old)
    assert pending.record(having("")) == Pending().record(old) != Pending().record(having(""))
    pending = Pending({"inventory": {}})
    pending.restore(old)
    assert pending.record(having("")).inventory == {}
