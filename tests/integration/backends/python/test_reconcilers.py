"""Several reconcilers for a kind, predicates, controller references, and leaving the selector."""

import pytest

from commands import run_command
from helpers import Kind, config_map, write_files, write_project
from watchkeeper.testing import condition, consistently, eventually

GROUP = Kind().group
SITE, PICKY, CHOSEN, SPLIT = KINDS = [Kind(name, GROUP) for name in ("Site", "Picky", "Chosen", "Split")]
HANDLERS = """
import os
from pathlib import Path

from watchkeeper import PermanentError, TemporaryError, Waiting, reconciler

FOLDER = Path(os.environ["NOTES"])


def note(resource, text):
    with (FOLDER / resource.name).open("a") as notes:
        notes.write(text + "\\n")


def child(name, kind="ConfigMap", **data):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data}


def part(name):
    def act(resource, client):
        note(resource, name)
        wish = resource.spec.get(name)
        if wish == "fail" and not (FOLDER / f"{resource.name}.mended").exists():
            raise TemporaryError(f"attempt {resource.run.attempt}")
        if wish == "refuse":
            raise PermanentError(f"never with {client.get('Secret', 'login')['data']['key']}")
        if wish == "wait" and not client.find("Service", "awaited"):
            raise Waiting("no Service")
        if wish == "hang":
            client.sleep(600)
        client.apply(child("both", **{name: "here"}))
        client.apply(child(name))

    def clean_up(resource, client):
        if resource.spec.get(name) == "hold" and not (FOLDER / f"{resource.name}.mended").exists():
            raise TemporaryError("held")

    declared = reconciler()(act)
    declared.finalizer(f"example.com/{name}")(clean_up)
    return declared


dns, web = part("dns"), part("web")


@reconciler()
def picky(resource, client):
    note(resource, f"run {resource.generation}")
    if resource.spec.get("size") == "bad":
        raise PermanentError(f"bad in {resource.generation}")
    resource.status["runs"] = resource.status.get("runs", 0) + 1
    resource.set_condition("Sized", True, "Done")


@picky.predicate
def matters(old, new):
    if new.spec.get("note") == "crash":
        raise KeyError("oops")
    return (old.spec["size"], old.labels, old.status) != (new.spec["size"], new.labels, new.status)


@reconciler()
def chosen(resource, client):
    note(resource, "run")
    client.apply(child(resource.name))
    client.apply(child(resource.name, "Secret"))


@chosen.finalizer("example.com/chosen")
def finalize(resource, client):
    note(resource, f"finalized {resource.run.causes[0]} {resource.deleting}")
"""
ON = {"stage": "on"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module", autouse=True)
def operator(start_module_operator, tmp_path_factory, folder):
    parts = [{"name": "dns-record", "handler": "several:dns"}, {"name": "web", "handler": "several:web"}]
    selected = {"handler": "several:chosen", "selector": {"matchLabels": ON}, "prune": True}
    watches = [
        SITE.watch(reconcilers=parts, prune=True, timeout="2s"),
        PICKY.watch(handler="several:picky"),
        CHOSEN.watch(**selected, finalizeOnDeselect=True, controllerReference=True),
        SPLIT.watch(**selected),
    ]
    project = write_project(tmp_path_factory.mktemp("several"), watches, {"several.py": HANDLERS}, KINDS)
    return start_module_operator(project, env={"NOTES": str(folder)})


@pytest.fixture
def notes(folder):
    return lambda resource: (folder / resource["metadata"]["name"]).read_text().splitlines()


def shows(cluster, resource, **reasons):
    def check():
        live = cluster.get(resource)
        assert {type_: (condition(live, type_) or {}).get("reason") for type_ in reasons} == reasons
        assert live["status"]["observedGeneration"] == live["metadata"]["generation"]
        return live

    return eventually(check)


def label(cluster, resource, **labels):
    return cluster.patch(resource, {"metadata": {"labels": labels}})


def test_one_reconcilers_retries_neither_stop_nor_repeat_another(cluster, notes, folder):
    site = cluster.create(SITE.new("retried", {"dns": "fail"}))
    shows(cluster, site, Ready="RunFailed", DnsRecordReady="RunFailed", WebReady="RunSucceeded")
    expected = 'Reconciler "dns-record": attempt 2'
    eventually(lambda: condition(cluster.get(site), "Ready")["message"] == expected)
    assert notes(site)[:3] == ["dns", "web", "dns"]
    assert notes(site).count("web") == 1

    (folder / "retried.mended").touch()
    shows(cluster, site, Ready="RunSucceeded", DnsRecordReady="RunSucceeded")
    assert notes(site)[-2:] == ["dns", "web"]
    assert cluster.get("ConfigMap", "both")["data"] == {"dns": "here", "web": "here"}
    assert cluster.find("ConfigMap", "web")


def test_a_refused_reconciler_leaves_the_other_to_wait_and_repair(cluster, notes):
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    cluster.create(head | {"stringData": {"key": "open-sesame"}})
    site = cluster.create(SITE.new("refused", {"dns": "refuse", "web": "wait"}))
    shows(cluster, site, Ready="RunRefused", Stalled="RunRefused", WebReady="RunWaiting")
    ports = {"ports": [{"port": 80}], "clusterIP": "None"}
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "awaited"}, "spec": ports})
    shows(cluster, site, Ready="RunRefused", DnsRecordReady="RunRefused", WebReady="RunSucceeded")
    calls = notes(site).count("dns")
    cluster.delete("ConfigMap", "web")
    cluster.wait_for("ConfigMap", "web")
    eventually(lambda: "child-deleted" in cluster.get(site)["status"]["watchkeeper"]["runs"][0]["causes"][0])
    assert notes(site).count("dns") == calls
    assert condition(cluster.get(site), "DnsRecordReady")["message"] == "never with ********"


@pytest.mark.slow
def test_each_reconciler_has_the_timeout_to_itself(cluster):
    site = cluster.create(SITE.new("hung", {"dns": "hang"}))
    live = shows(cluster, site, DnsRecordReady="RunFailed", WebReady="RunSucceeded")
    assert "timed out after 2s" in condition(live, "DnsRecordReady")["message"]


def test_each_finalizer_goes_when_its_own_reconciler_has_cleaned_up(cluster, folder):
    site = cluster.wait_ready(cluster.create(SITE.new("held", {"web": "hold"})))
    cluster.delete(site)
    left = ["example.com/web", "watchkeeper.dev/prune"]
    eventually(lambda: cluster.get(site)["metadata"]["finalizers"] == left)
    (folder / "held.mended").touch()
    cluster.wait_gone(site)


def test_a_predicate_decides_which_changes_run_and_ready_keeps_up(cluster, notes):
    picky = cluster.wait_ready(cluster.create(PICKY.new("picky", {"size": 1})))
    live = cluster.wait_ready(cluster.patch(picky, {"spec": {"note": "a"}}))
    assert condition(live, "Sized")["observedGeneration"] == 2
    assert notes(picky) == ["run 1"]
    label(cluster, picky, team="a")
    eventually(lambda: cluster.get(picky)["status"]["runs"] == 2)
    cluster.wait_ready(cluster.patch(picky, {"spec": {"size": 2}}))
    cluster.wait_ready(cluster.patch(picky, {"spec": {"note": "crash"}}))
    consistently(lambda: notes(picky) == ["run 1", "run 2", "run 3", "run 4"], seconds=0.3)


def test_a_predicate_spares_no_run_after_one_that_was_not_done(cluster):
    picky = cluster.create(PICKY.new("bad", {"size": "bad"}))
    shows(cluster, picky, Ready="RunRefused")
    cluster.patch(picky, {"spec": {"note": "a"}})
    assert condition(shows(cluster, picky, Ready="RunRefused"), "Ready")["message"] == "bad in 2"


def test_a_child_gets_a_controller_reference_if_the_entry_asks(cluster):
    for kind, name, expected in ((CHOSEN, "asked", True), (SPLIT, "plain", None)):
        cluster.wait_ready(cluster.create(kind.new(name, labels=ON)))
        [reference] = cluster.get("ConfigMap", name)["metadata"]["ownerReferences"]
        assert (reference.get("controller"), reference.get("blockOwnerDeletion")) == (expected, expected)


def test_an_earlier_child_becomes_controlled_unless_another_controls_it(cluster):
    other = cluster.create(config_map("other"))["metadata"]
    for name, others in (("earlier", []), ("taken", [{"uid": other["uid"], "controller": True}])):
        resource = cluster.create(CHOSEN.new(name))
        ours = {"apiVersion": CHOSEN.api_version, "kind": "Chosen", "name": name}
        references = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "other"} | each for each in others]
        references.append(ours | {"uid": resource["metadata"]["uid"]})
        cluster.create(config_map(name, ownerReferences=references))
        cluster.wait_ready(label(cluster, resource, **ON))
        found = cluster.get("ConfigMap", name)["metadata"]["ownerReferences"]
        assert [each["name"] for each in found if each.get("controller")] == ["other" if others else name]


def test_leaving_the_selector_finalizes_only_where_the_entry_says_so(cluster, notes):
    kept, left = (cluster.create(kind.new(kind.plural, labels=ON)) for kind in (SPLIT, CHOSEN))
    for each in (kept, left):
        label(cluster, cluster.wait_ready(each), stage=None)
    eventually(lambda: "finalizers" not in cluster.get(left)["metadata"])
    assert condition(shows(cluster, left, Ready="Deselected"), "Ready")["status"] == "False"
    assert notes(left) == ["run", "finalized deselected False"]
    assert cluster.find("ConfigMap", "chosens") is None
    assert cluster.find("Secret", "chosens")
    assert notes(kept) == ["run"]
    assert cluster.find("ConfigMap", "splits")

    live = cluster.wait_ready(label(cluster, left, **ON))
    assert "example.com/chosen" in live["metadata"]["finalizers"]
    assert cluster.find("ConfigMap", "chosens")


@pytest.mark.slow
def test_a_plan_shows_what_leaving_the_selector_would_delete(cluster, operator, sandbox, tmp_path):
    cluster.wait_ready(cluster.apply(CHOSEN.new("planned", labels=ON)))
    write_files(tmp_path, {"off.yaml": CHOSEN.new("planned", labels={"stage": "off"})})
    flags = ["-f", tmp_path / "off.yaml", "-n", cluster.namespace, "--kubeconfig", sandbox.kubeconfig]
    shown = run_command(operator.project, "plan", *flags, env={"NOTES": str(tmp_path)}).stdout
    assert "so this is the plan of its finalizer" in shown
    assert f"- ConfigMap {cluster.namespace}/planned will be pruned" in shown
    assert cluster.find("ConfigMap", "planned")


@pytest.mark.slow
def test_a_resource_that_left_meanwhile_is_finalized_unless_it_is_paused(cluster, operator, notes):
    left, paused = (cluster.wait_ready(cluster.create(CHOSEN.new(name, labels=ON))) for name in ("a", "b"))
    stranger = cluster.create(CHOSEN.new("stranger", finalizers=["example.com/chosen"]))
    operator.stop()
    cluster.patch(paused, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}, "labels": None}})
    label(cluster, left, stage="off")
    operator.start()
    shows(cluster, left, Ready="Deselected")
    consistently(lambda: notes(paused) == ["run"], seconds=0.5)
    cluster.patch(paused, {"metadata": {"annotations": {"watchkeeper.dev/paused": None}}})
    shows(cluster, paused, Ready="Deselected")
    assert cluster.get(stranger) == stranger
    cluster.patch(stranger, {"metadata": {"finalizers": None}})
