from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.proxy import protobuf
from watchkeeper.proxy.ownership import OWNERSHIP, Owner, Policy, marked, mode_of, references

SEEDED = settings(max_examples=300, derandomize=True, database=None, deadline=None)
OURS = {"apiVersion": "example.com/v1", "kind": "Site", "name": "a", "uid": "ours"}
FOREIGN = [OURS | {"uid": "boss", "controller": True}, OURS | {"uid": "friend"}]


@st.composite
def objects(draw):
    mode = draw(st.sampled_from([None, None, "keep", "shared", "adopt"]))
    listed = draw(st.lists(st.sampled_from([OURS, *FOREIGN]), unique_by=lambda ref: ref["uid"]))
    notes = {"note": "x"} | ({OWNERSHIP: mode} if mode else {})
    return {
        "metadata": {"name": "child", "ownerReferences": listed, "annotations": notes},
        "data": {"a": "b"},
    }


owners = st.sampled_from(["home", ""]).map(
    lambda scope: Owner(Ref(GVK("example.com", "v1", "Site"), scope, "a"), "ours")
)
policies = st.builds(
    Policy()._replace, adopt=st.booleans(), controller=st.booleans(), labels=st.sampled_from([{}, {"l": "v"}])
)


@SEEDED
@given(
    objects(), st.none() | objects(), owners, policies, st.sampled_from(["home", "away", ""]), st.booleans()
)
def test_the_rules(obj, live, owner, policy, namespace, is_new):
    created, before = is_new and live is None, repr(obj)
    result = marked(obj, owner, policy, namespace=namespace, created=created, live=live)
    uids = [ref["uid"] for ref in references(result)]

    asked = created or policy.adopt or mode_of(obj) in ("shared", "adopt")
    expected = mode_of(obj) != "keep" and (asked or owner.owns(obj) or bool(live and owner.owns(live)))
    assert owner.owns(result) == expected
    assert {ref["uid"] for ref in references(obj)} - {"ours"} <= set(uids), "another owner was dropped"
    assert len(uids) == len(set(uids))
    assert sum(bool(ref.get("controller")) for ref in references(result)) <= 1
    if asked and owner.ref.namespace not in ("", namespace):
        assert "ours" not in uids, "the garbage collector would delete it at once"
    if live and mode_of(obj) == "shared":
        assert {ref["uid"] for ref in references(live)} - {"ours"} <= set(uids)
    assert (result["data"], result["metadata"]["annotations"]["note"], repr(obj)) == (
        obj["data"],
        "x",
        before,
    )
    # An apply leaves the stored object's controller in place, and a replacement makes room for ours.
    if live is None or not any(ref.get("controller") for ref in references(live)):
        assert marked(result, owner, policy, namespace=namespace, created=False) is result, "it never settles"


@SEEDED
@given(objects(), st.dictionaries(st.text(), st.text(max_size=300), min_size=1, max_size=3))
def test_protobuf_metadata_survives_a_rewrite_and_the_rest_is_untouched(obj, labels):
    rest = b"\x12\x03abc\x18\x01"
    inner = b"\x0a\x07\x0a\x05child" + rest
    body = b"k8s\x00\x0a\x00\x12" + bytes([len(inner)]) + inner
    metadata = {key: value for key, value in obj["metadata"].items() if value} | {"labels": labels}
    written = protobuf.write_metadata(body, metadata)
    assert protobuf.read_metadata(written) == metadata
    assert rest in written
