from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.manager.slots import SLOTS, next_table, read_table, slot_of, with_table


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    memberships=st.lists(
        st.lists(st.sampled_from("abcdefg"), min_size=1, unique=True), min_size=1, max_size=4
    ),
    busy=st.frozensets(st.integers(0, SLOTS - 1), max_size=20),
)
def test_tables_converge_to_equal_shares_and_move_no_more_than_they_must(memberships, busy):
    table = {}
    for members in memberships:
        before = table
        for me in members * 2:
            table = next_table(table, me, alive=members, staying=members, busy=busy)
            assert sum(map(len, table.values())) == len(frozenset().union(*table.values())), (
                "a slot has two holders"
            )
        assert sum(map(len, table.values())) == SLOTS
        assert {len(table[me]) for me in members} <= {SLOTS // len(members), SLOTS // len(members) + 1}
        for me in set(members) & before.keys():
            assert before[me] <= table[me] or table[me] <= before[me]
            assert before[me] & busy <= table[me]
        assert read_table(with_table({"metadata": {}}, table)) == table


def test_the_stored_form_and_the_hash_are_those_that_running_replicas_use():
    stored = {"metadata": {"annotations": {"watchkeeper.dev/slots-v1": '{"a": "5", "b": "2"}'}}}
    assert read_table(stored) == {"a": {0, 2}, "b": {1}}
    assert slot_of(Ref(GVK("example.com", "v1", "Site"), "default", "a")) == 81


def test_similar_names_spread_over_two_shards():
    table = {}
    for me in "abab":
        table = next_table(table, me, alive=["a", "b"], staying=["a", "b"], busy=frozenset())
    slots = [slot_of(Ref(GVK("example.com", "v1", "Site"), "default", f"r{n}")) for n in range(45)]
    assert min(sum(slot in table[me] for slot in slots) for me in "ab") > 10
