from watchkeeper.controller.children.changes import changed_fields, fingerprint


def test_the_history_in_a_status_is_no_change():
    old, new = ({"metadata": {}, "status": {"a": 1, "watchkeeper": {"runs": runs}}} for runs in ([], [{}]))
    assert changed_fields(fingerprint(old), fingerprint(new)) == []
