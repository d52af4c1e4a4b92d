"""The deletion check, and that no code goes around it."""

import ast
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import REPOSITORY
from watchkeeper.controller.children.deletion import Grounds, Occasion, check
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.proxy.ownership import Owner

SEEDED = settings(max_examples=400, derandomize=True, database=None, deadline=None)
OWNER = Owner(Ref(GVK("example.com", "v1", "Site"), "home", "a"), "ours")
OURS = {"apiVersion": "example.com/v1", "kind": "Site", "name": "a", "uid": "ours"}
NAMESAKE, OTHER = OURS | {"uid": "earlier"}, OURS | {"name": "b", "uid": "other"}
RELEASE = {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "home"}
OTHER_RELEASE = RELEASE | {"meta.helm.sh/release-name": "b"}
KEEP, HELM_KEEP = {"watchkeeper.dev/ownership": "keep"}, {"helm.sh/resource-policy": "keep"}
SHARED, HOOK = {"watchkeeper.dev/ownership": "shared"}, {"helm.sh/hook": "pre-upgrade"}
ASKED = {"watchkeeper.dev/prune": "true"}
RECORD_LABELS = {"owner": "helm", "name": "a"}
BEFORE, BEGAN, AFTER = (f"2026-01-01T00:00:0{second}Z" for second in range(3))

PRUNE, DELETED = Grounds(Occasion.PRUNE, OWNER), Grounds(Occasion.OWNER_DELETED, OWNER)
UNINSTALL, REMOVED, UPGRADE, UNDO, ROLLBACK, RERUN, RECORD = (
    Grounds(Occasion[name], OWNER, release=("a", "home"), attempt_began=BEGAN)
    for name in ("UNINSTALL", "STEP_REMOVED", "UPGRADE", "UNDO", "ROLLBACK", "HOOK", "RECORD")
)
STRANGER = "nothing on it shows"


def thing(*owners, kind="ConfigMap", notes=None, created=AFTER, **metadata):
    metadata |= {"name": "x", "namespace": "home", "creationTimestamp": created}
    metadata |= {"ownerReferences": list(owners), "annotations": notes or {}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata}


@pytest.mark.parametrize(
    ("obj", "grounds", "allowed", "words"),
    [
        (thing(OURS), PRUNE, True, "no longer touches"),
        (thing(notes=OWNER.annotations), PRUNE, True, "no longer touches"),
        (thing(), PRUNE, False, STRANGER),
        (thing(NAMESAKE), PRUNE, False, STRANGER),
        (thing(notes={"watchkeeper.dev/owned-by": OWNER.mark_for("home", "x")}), PRUNE, False, STRANGER),
        (thing(OURS), replace(PRUNE, doubt="a task was rescued"), False, "not whole: a task was rescued"),
        (thing(OURS, OTHER), PRUNE, False, "Site b owns it too"),
        (thing(OURS, notes=KEEP), PRUNE, False, "ownership: keep"),
        (thing(OURS, notes=HELM_KEEP), PRUNE, False, "resource-policy: keep"),
        (thing(OURS, notes=SHARED), PRUNE, True, "no longer touches"),
        (thing(notes=SHARED | OWNER.annotations), PRUNE, False, "shared"),
        (thing(OURS, notes={"watchkeeper.dev/prune": "no"}), PRUNE, False, "not with true"),
        (thing(OURS, kind="PersistentVolumeClaim"), PRUNE, False, "may hold data"),
        (thing(OURS, kind="Secret", notes=ASKED), PRUNE, True, "no longer touches"),
        (thing(OURS, notes=RELEASE | ASKED), PRUNE, False, "Helm manages it"),
        (thing(OURS, labels=RECORD_LABELS), PRUNE, False, "Helm manages it"),
        (thing(OURS, managedFields=[{"manager": "helm"}]), PRUNE, False, "Helm manages it"),
        (thing(OURS, managedFields=[{"manager": "kustomize-controller"}]), PRUNE, False, "Flux"),
        (thing(OURS, labels={"applyset.kubernetes.io/part-of": "s"}), PRUNE, False, "ApplySet"),
        (thing(OURS, labels={"app.kubernetes.io/managed-by": "mine"}), PRUNE, True, "no longer touches"),
        (thing(OURS, deletionTimestamp=AFTER), PRUNE, False, "already"),
        (thing(notes=OWNER.annotations), replace(DELETED, doubt="ended early"), True, "owner is being"),
        (thing(notes=OWNER.annotations), replace(DELETED, orphaning=True), False, "--cascade=orphan"),
        (thing(notes=OWNER.annotations, kind="Namespace"), DELETED, False, "may hold data"),
        (thing(OURS, notes=RELEASE, kind="PersistentVolumeClaim"), UNINSTALL, True, "uninstalled"),
        (thing(OURS, notes=RELEASE), replace(UNINSTALL, orphaning=True), False, "--cascade=orphan"),
        (thing(OURS, notes=RELEASE | KEEP), UNINSTALL, False, "ownership: keep"),
        (thing(OURS, notes=OTHER_RELEASE), UNINSTALL, False, STRANGER),
        (thing(notes=RELEASE), UNINSTALL, False, STRANGER),
        (thing(notes=RELEASE), replace(UNINSTALL, marks=False), True, "uninstalled"),
        (thing(notes=RELEASE), replace(UPGRADE, deployed=True), True, "no longer has it"),
        (thing(NAMESAKE, notes=RELEASE), replace(UPGRADE, deployed=True), True, "no longer has it"),
        (thing(OTHER, notes=RELEASE), replace(UPGRADE, deployed=True), False, STRANGER),
        (thing(), replace(UPGRADE, deployed=True), False, STRANGER),
        (thing(OURS, notes=RELEASE, created=BEGAN), UNDO, True, "had created it"),
        (thing(OURS, notes=RELEASE, created=BEFORE), UNDO, False, "was there before"),
        (thing(notes=RELEASE), UNDO, False, STRANGER),
        (thing(notes=RELEASE, created=BEGAN), replace(UNDO, marks=False), False, "was there before"),
        (thing(notes=RELEASE), replace(UNDO, marks=False), True, "had created it"),
        (thing(OURS, notes=RELEASE), replace(UNDO, attempt_began=""), False, "was there before"),
        (thing(OURS, notes=RELEASE), ROLLBACK, True, "did not prove healthy"),
        (thing(OURS, notes=RELEASE, created=BEFORE), ROLLBACK, False, "was there before"),
        (thing(OURS, notes=RELEASE, kind="PersistentVolumeClaim"), ROLLBACK, False, "may hold data"),
        (thing(OURS, notes=RELEASE), REMOVED, True, "step that installed"),
        (thing(OURS, notes=RELEASE, kind="PersistentVolumeClaim"), REMOVED, False, "may hold data"),
        (thing(OURS, notes=RELEASE | ASKED, kind="Secret"), REMOVED, True, "step that installed"),
        (thing(OURS, notes=OTHER_RELEASE), REMOVED, False, STRANGER),
        (thing(notes=OWNER.annotations | HOOK | HELM_KEEP), RERUN, True, "hooks"),
        (thing(notes=HOOK), RERUN, True, "hooks"),
        (thing(OTHER, notes=HOOK), RERUN, False, STRANGER),
        (thing(), RERUN, False, STRANGER),
        (thing(OURS, kind="Secret", labels=RECORD_LABELS), RECORD, True, "record of a revision"),
        (thing(OTHER, kind="Secret", labels=RECORD_LABELS), RECORD, False, STRANGER),
        (thing(OURS, kind="Secret"), RECORD, False, STRANGER),
    ],
)
def test_the_verdict_and_its_reason(obj, grounds, allowed, words):
    verdict = check(obj, grounds)
    assert (verdict.allowed, words in verdict.reason, verdict.is_ours) == (allowed, True, words != STRANGER)


def merged(*parts):
    return st.lists(st.sampled_from(parts)).map(lambda some: {k: v for part in some for k, v in part.items()})


things = st.builds(
    lambda owners, **rest: thing(*owners, **rest),
    st.sampled_from([[], [OURS], [OURS], [NAMESAKE], [OTHER], [OURS, OTHER]]),
    kind=st.sampled_from(["ConfigMap", "Secret", "PersistentVolumeClaim"]),
    notes=merged(RELEASE, OTHER_RELEASE, HELM_KEEP, SHARED, HOOK, ASKED, OWNER.annotations),
    labels=merged(RECORD_LABELS, {"app": "a"}),
    created=st.sampled_from([BEFORE, BEGAN, AFTER]),
)
any_grounds = st.builds(
    replace,
    st.sampled_from([PRUNE, DELETED, UNINSTALL, REMOVED, UPGRADE, UNDO, ROLLBACK, RERUN, RECORD]),
    deployed=st.booleans(),
    marks=st.booleans(),
)


def with_metadata(obj, **changes):
    return obj | {"metadata": obj["metadata"] | changes}


@SEEDED
@given(things, any_grounds)
def test_each_safeguard_alone_keeps_any_object(obj, grounds):
    metadata = obj["metadata"]
    assert not check(obj, replace(grounds, orphaning=True)).allowed
    assert not check(with_metadata(obj, annotations=metadata["annotations"] | KEEP), grounds).allowed
    assert not check(with_metadata(obj, ownerReferences=[*metadata["ownerReferences"], OTHER]), grounds)[0]
    assert not check(obj, replace(PRUNE, doubt="anything")).allowed
    assert not check(with_metadata(obj, creationTimestamp=BEFORE), UNDO).allowed


@SEEDED
@given(things, any_grounds)
def test_no_grounds_delete_an_object_that_bears_no_mark(obj, grounds):
    bare = with_metadata(obj, ownerReferences=[], annotations=ASKED, labels={"app": "a"})
    verdict = check(bare, replace(grounds, created_in_run=True))
    assert (verdict.allowed, verdict.is_ours) == (False, False)


@SEEDED
@given(things)
def test_what_is_pruned_is_owned_and_in_no_release_and_holds_no_data_unasked(obj):
    notes = obj["metadata"]["annotations"]
    if check(obj, PRUNE).allowed:
        assert OURS in obj["metadata"]["ownerReferences"] or OWNER.annotations.items() <= notes.items()
        assert "meta.helm.sh/release-name" not in notes
        assert obj["kind"] == "ConfigMap" or ASKED.items() <= notes.items()


SOURCE = REPOSITORY / "operator/watchkeeper"
# These delete what a user names, or what the operator keeps for itself, never on a resource's behalf.
MAY_DELETE = {
    "controller/children/deleter.py": "it obeys the check",
    "kube/client.py": "the verb itself",
    "api/client.py": "a handler's own call",
    "api/blocking_client.py": "a handler's own call",
    "testing/cluster.py": "a test's own call",
    "tools/scenarios/": "a scenario's own steps",
    "sandbox/node/": "what a kubelet and a provisioner delete, in a sandbox",
    "tools/plan/": "dry runs",
    "tools/shipping/": "`deploy` and `undeploy`",
    "manager/sharding.py": "the operator's own Leases",
    "manager/registrar.py": "the operator's own webhook configurations",
}


def deletions_in(source):
    """Return the lines that reach for a client's `delete`, or send the HTTP method themselves."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Attribute) and node.attr in ("delete", "delete_collection"))
        or (
            isinstance(node, ast.Call)
            and any(
                isinstance(argument, ast.Constant) and argument.value in ("DELETE", "delete")
                for argument in (
                    *node.args,
                    *(keyword.value for keyword in node.keywords if keyword.arg == "method"),
                )
            )
        )
    ]


def test_no_code_deletes_without_the_check():
    found = [
        f"{name}:{line}"
        for path in SOURCE.rglob("*.py")
        if not (name := path.relative_to(SOURCE).as_posix()).startswith(tuple(MAY_DELETE))
        for line in deletions_in(path.read_text())
    ]
    assert found == [], "call controller.deleter.delete_if_allowed instead"


@pytest.mark.parametrize(
    "line",
    [
        "client.delete(ref)",
        "map(run.session.client.delete, refs)",
        "client.call('DELETE', path)",
        "request._replace(method='DELETE')",
        "getattr(client, 'delete')(ref)",
    ],
)
def test_a_deletion_is_found_however_it_is_spelled(line):
    assert deletions_in(line) == [1]
