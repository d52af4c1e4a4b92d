"""What a handler has for outside systems: saved status, lifespans, health checks and daemons."""

import pytest

from helpers import FREE_FORM, Kind, write_project
from http_relay import HttpRelay
from watchkeeper.testing import condition, consistently, eventually

GROUP = Kind().group
SAVED, TENDED, AWAITED, STUBBORN = KINDS = [
    Kind(name, GROUP) for name in ("Saved", "Tended", "Awaited", "Stubborn")
]
HANDLERS = """
import asyncio, os, time
from pathlib import Path

from watchkeeper import Requeue, daemon, health_check, lifespan, reconciler

FOLDER = Path(os.environ["NOTES"])


def note(name, text):
    with (FOLDER / name).open("a") as notes:
        notes.write(text + "\\n")


def taken(name):
    try:
        (FOLDER / name).unlink()
    except FileNotFoundError:
        return False
    return True


@lifespan
def plain_pool():
    note("process", "plain opened")
    yield "plain"
    note("process", "plain closed")


@lifespan
async def pool():
    requests = asyncio.Queue()

    async def serve():
        while True:
            (await requests.get()).set_result(plain_pool.value)

    async with asyncio.TaskGroup() as group:
        server = group.create_task(serve())
        note("process", "async opened")
        yield requests
        server.cancel()
    note("process", "async closed")


@health_check
async def provider_answers():
    if (FOLDER / "unready").exists():
        raise OSError("the password is hunter2")


@health_check(liveness=True)
def has_no_deadlock():
    return not (FOLDER / "dead").exists()


@daemon
def follow_all(client):
    note("process", "daemon started")
    try:
        while True:
            if (FOLDER / "all").exists():
                namespace, name = (FOLDER / "all").read_text().split()
                taken("all")
                client.request_run(os.environ["TENDED"], name, namespace=namespace)
            client.sleep(0.05)
    finally:
        note("process", "daemon stopped")


def saved(resource, client):
    if "id" in resource.status:
        return note(resource.name + ".later", resource.status["id"])
    note(resource.name, "begun")
    while resource.spec.get("holds") and not taken(resource.name + ".go"):
        client.sleep(0.05)
    resource.status.update(id="ours", phase="Creating")
    resource.set_condition("Ready", True, "Early")
    client.save_status(resource)
    note(resource.name, "saved")
    del resource.status["phase"]
    client.sleep(resource.spec.get("sleeps", 0))
    return Requeue(0) if resource.spec.get("requeues") else None


@reconciler()
def tended(resource, client):
    note(resource.name, "run " + ",".join(resource.run.causes))
    resource.status["id"] = resource.generation


@tended.finalizer("example.com/tended")
def finalize(resource, client):
    note(resource.name, "finalized")


@tended.daemon
def follow(resource, client):
    note(resource.name, f"daemon {resource.status['id']}")
    try:
        while True:
            if taken(resource.name + ".crash"):
                raise OSError("the stream broke")
            if taken(resource.name + ".ask"):
                client.request_run(resource)
            client.sleep(0.05)
    finally:
        note(resource.name, "stopped")


@reconciler()
async def awaited(resource, client):
    if resource.spec.get("blocks"):
        while not taken(resource.name + ".go"):
            time.sleep(0.05)
    pool.value.put_nowait(answer := asyncio.get_running_loop().create_future())
    resource.status["answer"] = await answer
    await client.save_status(resource)


@awaited.daemon
async def listen(resource, client):
    note(resource.name, "daemon " + (await client.get(resource.raw))["status"]["answer"])
    try:
        await asyncio.Event().wait()
    finally:
        note(resource.name, "stopped")


@reconciler()
def stubborn(resource, client):
    pass


stubborn.finalizer("example.com/stubborn")(finalize)


@stubborn.daemon
def ignore_the_stop(resource, client):
    note(resource.name, "daemon")
    while not taken(resource.name + ".go"):
        time.sleep(0.05)
"""
NO_ROOM = Kind("NoRoom", GROUP)


class Notes:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"NOTES": str(folder), "TENDED": f"{TENDED.api_version}/Tended"}

    def __getitem__(self, name):
        return (self.folder / name).read_text().splitlines()

    def are(self, name, *lines):
        def check():
            assert self[name] == list(lines)

        eventually(check)

    def give(self, name, text=""):
        (self.folder / "new").write_text(text)
        (self.folder / "new").rename(self.folder / name)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return Notes(tmp_path_factory.mktemp("notes"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    watches = [kind.watch(handler=f"services:{kind.kind.lower()}") for kind in KINDS]
    watches.append(NO_ROOM.watch(handler="services:saved"))
    status = {"type": "object", "properties": {"conditions": {"type": "array", "items": FREE_FORM}}}
    schema = {"type": "object", "properties": {"spec": FREE_FORM, "status": status}}
    files = {"services.py": HANDLERS, "deploy/crds/no_room.yaml": NO_ROOM.crd(schema)}
    return write_project(tmp_path_factory.mktemp("services"), watches, files, KINDS)


@pytest.fixture(scope="module")
def operator(start_module_operator, project, notes):
    return start_module_operator(project, env=notes.env)


def message(cluster, resource):
    return condition(cluster.get(resource), "Ready")["message"]


def test_a_field_that_is_removed_after_a_save_is_removed(operator, cluster):
    status = cluster.wait_ready(cluster.create(SAVED.new("removed")))["status"]
    assert status["id"] == "ours"
    assert "phase" not in status


def test_a_save_does_not_overwrite_what_another_has_saved(operator, cluster, notes):
    resource = cluster.create(SAVED.new("raced", {"holds": True}))
    notes.are("raced", "begun")
    cluster.set_status(resource, {"id": "theirs"})
    notes.give("raced.go")
    assert cluster.wait_ready(resource)["status"]["id"] == "theirs"
    assert notes["raced"] == ["begun"]


def test_a_save_that_the_schema_drops_stops_the_handler(operator, cluster, notes):
    resource = cluster.create(NO_ROOM.new("dropped"))
    eventually(lambda: "status.id, status.phase was not saved" in message(cluster, resource))
    assert "saved" not in notes["dropped"]


def test_async_handlers_and_daemons_share_what_a_lifespan_made(operator, cluster, notes):
    resources = [cluster.create(AWAITED.new(name)) for name in ("first", "second")]
    assert [cluster.wait_ready(each)["status"]["answer"] for each in resources] == ["plain", "plain"]
    notes.are("first", "daemon plain")
    cluster.delete(resources[0])
    notes.are("first", "daemon plain", "stopped")


def test_a_handler_that_blocks_the_loop_is_named(operator, cluster, notes):
    resource = cluster.create(AWAITED.new("blocker", {"blocks": True}))
    [warning] = eventually(lambda: [each for each in operator.records if "has blocked" in each["msg"]])
    assert warning["msg"].startswith("services:awaited has blocked the event loop")
    assert "services.py:" in warning["at"]
    cluster.wait_ready(cluster.create(SAVED.new("unhindered")))
    notes.give("blocker.go")
    cluster.wait_ready(resource)


@pytest.mark.parametrize(
    ("flag", "failing", "passing"), [("unready", "/readyz", "/healthz"), ("dead", "/healthz", "/readyz")]
)
def test_a_health_check_decides_its_probe(operator, notes, flag, failing, passing):
    notes.give(flag)
    assert (operator.probe(failing), operator.probe(passing)) == (503, 200)
    (notes.folder / flag).unlink()
    assert operator.probe(failing) == 200


def test_a_daemon_follows_the_life_of_its_resource(operator, cluster, notes):
    resource, story = cluster.create(TENDED.new("life")), []

    def then(*lines):
        story.extend(lines)
        notes.are("life", *story)

    then("run created", "daemon 1")
    notes.give("life.ask")
    then("run trigger")
    notes.give("all", f"{cluster.namespace} life")
    then("run trigger")
    notes.give("life.crash")
    then("stopped", "daemon 1")
    assert operator.metric("watchkeeper_daemon_failures_total", daemon="follow()") == 1
    eventually(lambda: any("the stream broke" in each["message"] for each in cluster.events(resource)))
    cluster.patch(resource, {"spec": {"size": 2}})
    then("run updated", "stopped", "daemon 2")
    cluster.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}})
    then("stopped")
    cluster.patch(resource, {"metadata": {"annotations": None}})
    then("run requested", "daemon 2")
    cluster.delete(resource)
    then("stopped", "finalized")


@pytest.mark.slow
def test_the_finalizer_waits_for_a_daemon_that_does_not_stop(operator, cluster, notes):
    resource = cluster.create(STUBBORN.new("stubborn"))
    notes.are("stubborn", "daemon")
    cluster.delete(resource)
    eventually(lambda: "ignore_the_stop has not stopped yet, at services.py:" in message(cluster, resource))
    assert notes["stubborn"] == ["daemon"]
    notes.give("stubborn.go")
    cluster.wait_gone(resource)
    assert notes["stubborn"] == ["daemon", "finalized"]


def test_a_saved_status_survives_a_kill_and_a_stop_is_orderly(operator, cluster, notes):
    resource = cluster.create(SAVED.new("killed", {"sleeps": 600}))
    notes.are("killed", "begun", "saved")
    operator.kill()
    assert cluster.get(resource)["status"] == {"id": "ours", "phase": "Creating"}
    (notes.folder / "process").unlink()
    operator.start()
    cluster.wait_ready(resource)
    assert notes["killed"] == ["begun", "saved"]

    cluster.wait_ready(cluster.create(AWAITED.new("staying")))
    notes.are("staying", "daemon plain")
    assert operator.stop() == 0
    assert notes["staying"] == ["daemon plain", "stopped"]
    begun = ["plain opened", "async opened", "daemon started"]
    assert notes["process"] == [*begun, "daemon stopped", "async closed", "plain closed"]


@pytest.mark.slow
def test_the_next_run_sees_a_saved_status_though_the_watch_lags(start_operator, sandbox, cluster, tmp_path):
    kind, notes = Kind(), Notes(tmp_path)
    watches = [kind.watch(handler="services:saved", manageStatus=False)]  # So no write of ours shows it.
    project = write_project(tmp_path / "project", watches, {"services.py": HANDLERS}, [kind])
    with HttpRelay(sandbox) as relay:
        running = start_operator(
            project, args=["--run-history=0"], env=notes.env, kubeconfig=relay.kubeconfig
        )
        cluster.create(kind.new("lagging", {"holds": True, "requeues": True}))
        notes.are("lagging", "begun")
        with relay.holding("widgets.*watch=true") as hold:
            relay.end_watches("widgets")
            eventually(lambda: hold.used)
            notes.give("lagging.go")
            notes.are("lagging.later", "ours")
        assert notes["lagging"] == ["begun", "saved"]
        running.stop()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["--leader-elect", "--sharded"])
def test_daemons_stop_when_the_lease_is_lost(start_operator, project, cluster, tmp_path, mode):
    notes = Notes(tmp_path)
    flags = [mode, "--leader-election-id=lock", f"--leader-election-namespace={cluster.namespace}"]
    flags += ["--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s"]
    start_operator(project, args=flags, env=notes.env)
    cluster.create(AWAITED.new("held"))
    notes.are("held", "daemon plain")

    def give_lease_to(holder, seconds):
        lease = cluster.get("Lease", "lock")
        cluster.patch(lease, {"spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds}})

    give_lease_to("another", 600)
    notes.are("held", "daemon plain", "stopped")
    eventually(lambda: notes["process"][2:] == ["daemon started", "daemon stopped"])
    consistently(lambda: len(notes["held"]) == 2, seconds=0.5)
    give_lease_to("", 1)
    notes.are("held", "daemon plain", "stopped", "daemon plain")
    eventually(lambda: notes["process"][2:] == ["daemon started", "daemon stopped", "daemon started"])
