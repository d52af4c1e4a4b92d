"""Things that people do, each of which tempts the operator to delete or repeat what it must not."""

import json
from contextlib import contextmanager, suppress
from functools import partial

from soak import project
from soak.case import CASE_LABEL, RECORD, Undecided
from soak.oracle import COLLECTOR, NEIGHBOUR, OPERATOR, Place
from soak.project import CHART, ELSEWHERE, ONCE, PRUNING, PRUNING_CODE, PRUNING_ROLE, SPLIT
from watchkeeper.kube.errors import ApiError

_RAN_ONCE = "watchkeeper.dev/ran-once"


def colliding_names(case):
    """A run writes to someone's ConfigMap and then drops it. Others' objects look like its own."""
    theirs = [
        Place("ConfigMap", f"{case.name}-extra"),
        Place("ConfigMap", case.name, ELSEWHERE),
        Place("Secret", case.name),
    ]
    for place in theirs:
        case.put(place, {"labels": {"app": case.name}})
    case.guard(*theirs)
    resource = case.create(case.chance.choice(PRUNING), extra=True)
    case.ready(resource)
    case.edit(resource, extra=False)
    case.ready(resource)
    case.delete(resource, sparing=theirs)


def colliding_chart(case):
    """Someone's objects have the chart's labels, and one has a name that the chart wants."""
    labels = {"app.kubernetes.io/managed-by": "Helm", "helm.sdk.operatorframework.io/chart": "soak"}
    theirs = [project.volume(case.name), Place("ConfigMap", f"{case.name}-theirs")]
    case.put(theirs[0], {"labels": labels}, spec=project.VOLUME_SPEC)
    case.put(theirs[1], {"labels": labels | {"app": case.name}})
    case.guard(*theirs)
    resource = case.create(CHART, volume=True)
    case.oracle.forbid(theirs)
    case.result(resource, "False")
    if case.chance.random() < 0.5:
        case.edit(resource, volume=False)
        case.ready(resource)
    case.delete(resource, sparing=theirs)


def adoptable_volume(case):
    """A claim is annotated for Helm to adopt, and the first install fails."""
    volume = project.volume(case.name)
    annotations = {"meta.helm.sh/release-name": case.name, "meta.helm.sh/release-namespace": "default"}
    metadata = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}
    case.put(volume, metadata, spec=project.VOLUME_SPEC)
    case.guard(volume)
    resource = case.create(CHART, volume=True, port=99999)
    case.oracle.forbid([volume])
    case.result(resource, "False", saying="99999")
    if case.chance.random() < 0.5:
        case.delete(resource, sparing=[volume])
        case.collector_catches_up()
    else:
        case.edit(resource, port=None)
        case.ready(resource)
        case.check_guarded()
        case.delete(resource)


def forged_release(case):
    """The status names someone's own release of the same chart."""
    theirs = Place(CHART.kind, f"{case.name}-theirs")

    def install():
        case.run("helm", "uninstall", theirs.name, "--ignore-not-found")
        case.run("helm", "install", theirs.name, case.world.project / "chart", "--set=value=v,volume=true")

    case.until(install)
    case.guard(Place("ConfigMap", theirs.name), project.volume(theirs.name))
    case.guard(Place("Secret", f"sh.helm.release.v1.{theirs.name}.v1"))
    # With no release of its own, the resource has nothing but its status to go by.
    resource = case.create(CHART, port=99999)
    case.result(resource, "False", saying="99999")
    manifest = json.dumps(project.stub(project.volume(theirs.name)))
    forged = {"deployedRelease": {"name": theirs.name, "manifest": f"---\n{manifest}\n"}}
    case.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}})
    case.expect(resource, "paused", lambda obj: "PausedByAnnotation" in json.dumps(obj["status"]))
    case.until(lambda: case.cluster.set_status(project.stub(resource), forged))
    case.delete(resource)


def forged_inventory(case):
    """The inventory names people's objects and another resource's child, with their real UIDs."""
    kind = case.chance.choice(PRUNING)
    resource, other = case.create(kind), case.create(PRUNING_CODE, "-other")
    theirs = [Place("ConfigMap", f"{case.name}-theirs"), Place("Secret", f"{case.name}-theirs", ELSEWHERE)]
    for place in theirs:
        case.put(place, {"labels": {"app": case.name}, "annotations": {"watchkeeper.dev/prune": "true"}})
    case.ready(resource)
    case.ready(other)
    named, inventory = [*theirs, Place("ConfigMap", other.name), project.far(other.name)], {}
    case.guard(*named)
    for place in named:
        uid = (case.get(place) or {}).get("metadata", {}).get("uid")
        inventory.setdefault(f"v1/{place.kind}", {})[f"{place.namespace}/{place.name}"] = uid
    forms = [
        {"watchkeeper.dev/inventory": json.dumps({"v1": inventory})},
        {RECORD: json.dumps({"format": 2, "inventory": inventory})},
    ]
    case.edit(resource, case.chance.choice(forms))
    case.ready(resource)
    case.delete(resource)
    case.check_guarded()
    case.delete(other)


def split_kind(case, operator):
    """Two operators serve the kind. One of them uninstalls, and only after the pre-delete Job."""
    resource = case.create(SPLIT, labels={"served-by": operator}, volume=True, hook=True)
    case.ready(resource)
    case.guard(project.volume(case.name))
    case.oracle.allow([Place("Job", f"{case.name}-hook")], operator)
    case.oracle.allow([Place("Pod", f"{case.name}-hook-*")], COLLECTOR)
    case.remove(resource)

    def set_pods(phase):  # There is no kubelet.
        pods = case.cluster.list("Pod", labels=f"job-name={case.name}-hook")
        for pod in pods:
            if pod["status"]["phase"] != "Succeeded":
                case.cluster.set_status(pod, {"phase": phase})
        return pods

    def start_hook():
        assert set_pods("Running"), f"the pre-delete hook of {resource} has no pod"

    def finish_hook():
        set_pods("Succeeded")
        assert not (obj := case.find(resource)), f"{resource} is still there: {obj['status']['conditions']}"

    case.until(start_hook)
    case.world.findings.sleep(case.chance.uniform(2, 5))  # The hook's length.
    case.check_guarded()
    doomed = [*project.children(resource), Place("Job", f"{case.name}-hook")]
    case.oracle.allow([*doomed, project.records(resource)], operator, COLLECTOR)
    case.until(finish_hook)
    case.expect_gone(*doomed)


def replaced(case, kinds):
    """`kubectl replace` drops the finalizers and annotations, and changes nothing that starts a run."""
    resource = case.create(kind := case.chance.choice(kinds))
    before = case.ready(resource)
    with _no_further_run(case, resource):
        manifest = project.stub(resource) | {"spec": before["spec"]}
        case.until(
            lambda: case.run("kubectl", "replace", "--validate=false", "-f-", text=json.dumps(manifest))
        )
        finalizers = set(before["metadata"]["finalizers"])
        case.expect(
            resource, "held again", lambda obj: set(obj["metadata"].get("finalizers", ())) == finalizers
        )
        if kind is ONCE:
            case.expect(resource, "marked again", _has_marker)
        case.world.deadlines.until_faults_end()
    case.edit(resource)
    case.ready(resource)
    case.delete(resource)


def orphaned(case, kinds):
    """Only an operator that is up can know of --cascade=orphan for sure, so this waits out the faults."""
    resource = case.create(case.chance.choice(kinds))
    case.ready(resource)
    case.world.deadlines.until_faults_end()

    def served_by():
        before = _lease_holders(case)
        case.edit(resource)
        case.ready(resource)
        case.collector_catches_up()
        assert _lease_holders(case) == before, "the Leases keep changing hands"
        return before

    leases = case.until(served_by)
    children = [place for place in project.children(resource) if case.get(place)]
    children += [project.place_of(record) for record in case.list("Secret", labels="status=deployed")]
    case.guard(*children)
    case.oracle.allow(children, OPERATOR)  # They are judged below, once it is known who was in charge.
    case.remove(resource, "Orphan")
    case.expect_gone(resource)
    case.oracle.forbid(children)
    if _lease_holders(case) != leases:
        raise Undecided("another replica took over")
    case.collector_catches_up()


def restored(case, kinds):
    """A backup comes back with new UIDs, no status and no owner references."""
    resource, child = case.create(case.chance.choice(kinds)), Place("ConfigMap", case.name)
    backup = case.ready(resource)
    children = [obj for place in project.children(resource) if (obj := case.get(place))]
    children += case.list("Secret", labels="owner=helm")
    case.delete(resource)
    case.expect_gone(*map(project.place_of, children))
    case.oracle.forbid(project.children(resource))
    case.oracle.allow([project.records(resource)], OPERATOR)
    for obj in children:
        _restore(case, obj)
    case.guard(child)
    uid = _restore(case, backup)["metadata"]["uid"]
    case.ready(resource)
    case.expect(child, "owned again", lambda obj: uid in json.dumps(obj["metadata"].get("ownerReferences")))
    case.patch(child, {"data": {"value": "defaced"}})
    case.expect(child, "repaired", lambda obj: obj["data"]["value"] == backup["spec"]["value"])
    case.check_guarded()
    case.delete(resource)


def restored_run_once(case):
    """It must not run again until that is asked for. A copy under another name runs."""
    resource = case.create(ONCE)
    case.ready(resource)
    backup = case.expect(resource, "marked", _has_marker)
    case.delete(resource)
    with _no_further_run(case, resource):
        _restore(case, backup)
        case.expect(
            resource, "saying how to ask", lambda obj: "reconcile-at" in json.dumps(obj.get("status"))
        )
        copy = project.place_of(_restore(case, backup, name=f"{case.name}-copy"))
        case.ready(copy)
        case.world.deadlines.until_faults_end()
        run = _last_run(case, resource)
    case.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/reconcile-at": "now"}}})
    case.expect(Place("ConfigMap", f"{case.name}-ran"), "from a new run", lambda obj: obj["data"] != run)
    case.delete(resource)
    case.delete(copy)


def half_failed(case, kind, mishap):
    """A run succeeds without reaching a child, which stays. A whole run that drops the child prunes it."""
    resource, extra = case.create(kind, extra=True), Place("ConfigMap", f"{case.name}-extra")
    case.ready(resource)
    case.guard(extra, project.far(case.name))
    case.edit(resource, mishap=mishap)
    case.result(resource, "True")
    case.edit(resource, mishap=None)
    case.ready(resource)
    case.check_guarded()
    case.oracle.allow([extra], OPERATOR)
    case.edit(resource, extra=False)
    case.expect_gone(extra)
    case.delete(resource)


def refused_annotations(case):
    """A policy refuses our annotations on the resources: on, off and on again."""
    with _annotations_refused(case):
        once, others = case.create(ONCE, "-once"), [case.create(PRUNING_CODE), case.create(CHART, "-chart")]
        for resource in others:
            case.result(resource, "True", "False")
        case.result(once, "True", "False")
    case.ready(once)
    with _no_further_run(case, once):
        for resource in others:
            case.ready(resource)
            case.edit(resource)
            case.ready(resource)
    with _annotations_refused(case):
        case.edit(once)
        case.ready(once)
        with _no_further_run(case, once):
            for resource in others:
                case.delete(resource)
            case.world.deadlines.until_faults_end()
        case.delete(once)


@contextmanager
def _annotations_refused(case):
    binding = Place("ValidatingAdmissionPolicyBinding", case.name, "")
    probe = ONCE.new(f"{case.name}-probe", labels={CASE_LABEL: case.name}, annotations={_RAN_ONCE: "x"})

    def check(wanted):
        is_refused = False
        try:
            case.cluster.create(probe, dry_run=True)
        except ApiError as error:
            if not (is_refused := "ValidatingAdmissionPolicy" in str(error)):
                raise
        assert is_refused == wanted, "the policy has not been switched"

    resources = {"objectSelector": {"matchLabels": {CASE_LABEL: case.name}}}
    case.put(binding, spec={"policyName": "soak", "validationActions": ["Deny"], "matchResources": resources})
    case.until(lambda: check(True))
    yield
    case.remove(binding)
    case.until(lambda: check(False))


@contextmanager
def _no_further_run(case, resource):
    """This says nothing of a kind without runOnce, whose runs leave no NAME-ran."""
    run = _last_run(case, resource)
    yield
    if _last_run(case, resource) != run:
        case.report(f"{resource} ran again, in spite of runOnce")


def _last_run(case, resource):
    return (case.get(Place("ConfigMap", f"{resource.name}-ran")) or {}).get("data")


def _has_marker(obj):
    return "ranOnce" in obj["metadata"].get("annotations", {}).get(RECORD, "")


def _restore(case, obj, **changes):
    kept = ("name", "namespace", "labels", "annotations", "finalizers")
    metadata = {key: obj["metadata"][key] for key in kept if key in obj["metadata"]} | changes
    fresh = {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}

    def create():
        with suppress(ApiError):  # An earlier try may have made it.
            return case.cluster.create(fresh)
        return case.cluster.get(fresh)

    return case.until(create)


def _lease_holders(case):
    leases = case.until(lambda: case.cluster.list("Lease"))
    return [
        (each["metadata"]["name"], each["metadata"].get("annotations"), each["spec"].get("holderIdentity"))
        for each in leases
    ] + [each["spec"].get("leaseTransitions") for each in leases]


SCENARIOS = {
    "colliding names": colliding_names,
    "colliding chart": colliding_chart,
    "adoptable volume": adoptable_volume,
    "forged release": forged_release,
    "forged inventory": forged_inventory,
    "split kind, ours": partial(split_kind, operator=OPERATOR),
    "split kind, theirs": partial(split_kind, operator=NEIGHBOUR),
    "replaced": partial(replaced, kinds=(CHART, *PRUNING)),
    "replaced runOnce": partial(replaced, kinds=[ONCE]),
    "orphaned release": partial(orphaned, kinds=[CHART]),
    "orphaned children": partial(orphaned, kinds=PRUNING),
    "restored release": partial(restored, kinds=[CHART]),
    "restored children": partial(restored, kinds=PRUNING),
    "restored runOnce": restored_run_once,
    "rescued task": partial(half_failed, kind=PRUNING_ROLE, mishap="rescue"),
    "ignored error": partial(half_failed, kind=PRUNING_ROLE, mishap="ignore_errors"),
    "ended play": partial(half_failed, kind=PRUNING_ROLE, mishap="end_play"),
    "swallowed error": partial(half_failed, kind=PRUNING_CODE, mishap="swallow"),
    "refused annotations": refused_annotations,
}
