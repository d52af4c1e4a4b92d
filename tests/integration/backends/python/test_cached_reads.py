"""Cached reads and indexes on a real API server, behind a relay that counts calls and holds watches back."""

import base64
import itertools
import json
import textwrap

import pytest

from commands import json_of, run_command
from helpers import Kind, config_map, write_project
from http_relay import HttpRelay
from scripted_operator import deployment
from watchkeeper.kube.errors import ApiError, failure_status
from watchkeeper.testing import condition, eventually

APP = Kind("App")

HANDLERS = f"""
import logging, threading

from watchkeeper import *

log = logging.getLogger("handlers")


class App(Resource, api_version="{APP.api_version}"):
    pass


@index(App)
def by_account(app):
    assert threading.current_thread() is not threading.main_thread()
    return app.spec.get("account")


@index(App)
def by_seen(app):
    return str(app.status.get("seen"))


@index("ConfigMap")
def by_colour(config_map):
    return config_map.get("data", {{}}).get("colour")


@index("Secret")
def by_number(secret):
    return str(int(secret["data"]["password"]))


def cm(name, **data):
    metadata = {{"name": name, "labels": data}}
    return {{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}}


def names(objects):
    return [each.name if isinstance(each, Resource) else each["metadata"]["name"] for each in objects]


@reconciler()
def reconcile(app: App, client: Client):
    scope = globals() | {{"app": app, "client": client}}
    exec(app.spec.get("script", ""), scope)
    app.status["seen"] = scope.get("seen")


@reconcile.trigger("ServiceAccount")
def users_of(account, client: Client):
    if account["metadata"]["name"] == "writing":
        client.create(cm("from-a-trigger"))
    return client.lookup(by_account, account["metadata"]["name"])


async def admit(admission, client: AsyncClient):
    if others := await client.lookup(by_account, admission.object["spec"].get("like", "")):
        raise Denied(f"{{others[0].name}} has that account")
"""


@pytest.fixture(scope="module")
def relay(sandbox):
    with HttpRelay(sandbox) as relay:
        yield relay


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    watch = APP.watch(handler="handlers:reconcile", prune=True)
    return write_project(tmp_path_factory.mktemp("cached"), [watch], {"handlers.py": HANDLERS}, [APP])


@pytest.fixture(scope="module")
def operator(start_module_operator, project, relay):
    return start_module_operator(project, kubeconfig=relay.kubeconfig)


def new(script="", name="sample", **spec):
    return APP.new(name, {"script": textwrap.dedent(script), **spec})


def seen(cluster, app):
    return cluster.wait_ready(app)["status"].get("seen")


def rerun(cluster, app, script):
    return seen(cluster, cluster.patch(app, {"spec": {"script": textwrap.dedent(script)}}))


def message(cluster, app, reason):
    def ready():
        found = condition(cluster.get(app), "Ready")
        return found and found["reason"] == reason and found["message"]

    return eventually(ready)


def secret(name, password):
    return config_map(name, {"password": base64.b64encode(password.encode()).decode()}) | {"kind": "Secret"}


def account(name, **metadata):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, **metadata}}


def test_warm_reads_cost_no_call_and_agree_with_live_ones(operator, relay, cluster):
    for name, colour in (("b", "red"), ("a", "red"), ("c", "blue")):
        cluster.create(config_map(name, {"colour": colour}, labels={"colour": colour}))
    reads = """
        seen = [
            client.get("ConfigMap", "a", cached=CACHED),
            client.find("ConfigMap", "missing", cached=CACHED) or "none",
            client.list("ConfigMap", labels="colour in (red)", cached=CACHED),
            client.get("Namespace", app.namespace, cached=CACHED)["metadata"]["name"],
            names(client.lookup(by_colour, "red")),
        ]
    """
    app = cluster.create(new(reads.replace("CACHED", "False")))
    live = seen(cluster, app)
    assert live[-1] == ["a", "b"]
    attempts = itertools.count(1)

    def costs_no_call():  # Reads are live until the caches have their first lists.
        relay.calls.clear()
        assert rerun(cluster, app, reads.replace("CACHED", f"bool({next(attempts)})")) == live
        assert [call for call in relay.calls if "/api/v1/" in call and "/events" not in call] == []

    eventually(costs_no_call)
    assert rerun(
        cluster, app, "seen = names(client.list('ConfigMap', fields='metadata.name=c', cached=True))"
    ) == ["c"]


OWN_WRITES = """
def look():
    found = client.find("ConfigMap", "mine", cached=True)
    listed = client.list("ConfigMap", labels={"colour": "red"}, cached=True)
    return [found["data"]["colour"] if found else "none", len(listed), len(client.lookup(by_colour, "red"))]

seen = [look()]
for write in (
    lambda: client.create(cm("mine", colour="red")),
    lambda: client.patch("ConfigMap", cm("mine", colour="blue"), name="mine"),
    lambda: client.apply(cm("mine", colour="red")),
    lambda: client.delete("ConfigMap", "mine"),
):
    write()
    seen.append(look())
"""
AFTER_EACH = [["none", 0, 0], ["red", 1, 1], ["blue", 0, 0], ["red", 1, 1], ["none", 0, 0]]


def test_own_writes_are_seen_whether_or_not_the_watch_shows_them(operator, relay, cluster):
    app = cluster.create(new(OWN_WRITES))
    assert seen(cluster, app) == AFTER_EACH
    with relay.holding("configmaps.*watch=true"):
        relay.end_watches("configmaps")
        assert rerun(cluster, app, OWN_WRITES + "pass") == AFTER_EACH
        rerun(cluster, app, "client.apply(cm('earlier', colour='green')); seen = 'marked'")
        later = "seen = names(client.lookup(by_colour, 'green') + client.lookup(by_seen, 'marked'))"
        assert seen(cluster, cluster.create(new(later, "later"))) == ["earlier", "sample"]


def test_a_refused_watch_makes_reads_live(operator, relay, cluster):
    relay.answer("deployments.*watch=true", json.dumps(failure_status(403, "no")).encode(), status=403)
    script = "seen = names(client.list('Deployment', cached=True))"
    app = cluster.create(new(script))
    assert seen(cluster, app) == []
    eventually(lambda: "Cannot watch Deployment" in operator.logs)
    cluster.create(deployment("late"))
    assert rerun(cluster, app, script + " ") == ["late"]


def test_a_run_sees_the_change_that_started_it_though_the_cache_lags(operator, relay, cluster):
    cluster.create(secret("login", "first-password"))
    script = """
        import base64
        password = base64.b64decode(client.get("Secret", "login", cached=CACHED)["data"]["password"]).decode()
        log.info("The password is %s", password)
        seen = password[:5]
    """
    app = cluster.create(new(script.replace("CACHED", "False")))
    eventually(lambda: any("secrets?watch=true" in call for call in relay.calls))
    with relay.holding("secrets.*watch=true") as hold:  # This leaves the watch that starts runs alone.
        assert rerun(cluster, app, script.replace("CACHED", "True")) == "first"
        eventually(lambda: hold.used)
        cluster.apply(secret("login", "other-password"))
        eventually(lambda: seen(cluster, app) == "other")
    assert "The password is ********" in operator.logs
    assert "-password" not in operator.logs


def test_what_a_lookup_finds_ends_a_wait_and_is_not_pruned(operator, cluster):
    app = cluster.create(new("client.apply(cm('kept', colour='red')); client.apply(cm('unwanted'))"))
    cluster.wait_ready(app)
    script = """
        client.lookup(by_colour, "red")
        if client.lookup(by_colour, "black"):
            raise Waiting("A black one is in the way")
    """
    black = cluster.create(config_map("black", {"colour": "black"}))
    cluster.patch(app, {"spec": {"script": textwrap.dedent(script)}})
    assert message(cluster, app, "Waiting") == "A black one is in the way"
    cluster.delete(black)
    cluster.wait_ready(app)
    assert [bool(cluster.find("ConfigMap", name)) for name in ("kept", "unwanted")] == [True, False]


def test_an_index_that_raises_fails_the_lookup_and_stops_pruning(operator, cluster):
    value = cluster.create(secret("odd", "not-a-number"))["data"]["password"]
    lookup = "client.lookup(by_number, '1')"
    app = cluster.create(new(f"client.apply(cm('child'))\n{lookup}"))
    failure = message(cluster, app, "RunFailed")
    assert (
        f"by_number() cannot tell the keys of Secret {cluster.namespace}/odd: it raised ValueError" in failure
    )
    assert "invalid literal" in operator.logs
    assert value not in operator.logs
    assert rerun(cluster, app, f"try: {lookup}\nexcept TemporaryError: seen = 'caught'") == "caught"
    assert cluster.find("ConfigMap", "child")


def test_a_trigger_looks_up_the_resources_and_may_not_write(operator, cluster):
    script = "seen = bool(client.find('ServiceAccount', 'robot'))"
    user, other = (cluster.create(new(script, name, account=name)) for name in ("robot", "other"))
    assert [seen(cluster, user), seen(cluster, other)] == [False, False]
    cluster.create(account("writing"))
    cluster.create(account("robot"))
    eventually(lambda: seen(cluster, user))
    assert seen(cluster, other) is False
    assert "a trigger may only read" in operator.logs
    assert not cluster.find("ConfigMap", "from-a-trigger")


@pytest.mark.slow
def test_a_shard_and_its_webhook_see_the_watched_namespaces(start_operator, cluster, tmp_path):
    kind = Kind("App")
    hook = {"type": "validating", "handler": "handlers:admit"}
    files = {"handlers.py": HANDLERS.replace(APP.api_version, kind.api_version)}
    write_project(tmp_path, [kind.watch(handler="handlers:reconcile", webhooks=[hook])], files, [kind])
    watched, unwatched = cluster.new_namespace("watched"), cluster.new_namespace("unwatched")
    sharded = ["--sharded", "--leader-election-id=cached", f"--leader-election-namespace={cluster.namespace}"]
    start_operator(tmp_path, namespace=f"{cluster.namespace},{watched.namespace}", args=sharded)
    for name, each in (("near", cluster), ("watched", watched), ("unwatched", unwatched)):
        each.create(config_map(name, {"colour": "red"}, labels={"colour": "red"}))
    script = f"""seen = [
        names(client.list("ConfigMap", namespace="", labels="colour", cached=True)),
        names(client.lookup(by_colour, "red", namespace="")),
        names(client.lookup(by_colour, "red")),
        names(client.lookup(by_colour, "red", namespace="{unwatched.namespace}")),
    ]"""
    app = cluster.create(kind.new("first", {"script": script, "account": "taken"}))
    assert seen(cluster, app) == [["near", "watched"], ["near", "watched"], ["near"], ["unwatched"]]
    with pytest.raises(ApiError, match="first has that account"):
        cluster.create(kind.new("second", {"like": "taken"}))


@pytest.mark.slow
def test_a_plan_sees_its_own_writes(operator, project, sandbox, cluster):
    planned = json.dumps(new(f"{OWN_WRITES}\nassert seen == {AFTER_EACH}, seen\nclient.apply(cm('done'))"))
    flags = ["-f", "-", "-n", cluster.namespace, "--kubeconfig", sandbox.kubeconfig]
    done = run_command(project, "plan", *flags, stdin=planned)
    assert (done.returncode, "done" in done.stdout) == (0, True), done.stdout + done.stderr
    assert not cluster.find("ConfigMap", "done")


@pytest.mark.slow
def test_the_least_role_lets_a_cache_list_and_watch(tmp_path):
    files = {
        "handlers.py": HANDLERS,
        "deploy/crds/app_cr.yaml": new("client.find('Service', 'missing', cached=True)"),
    }
    write_project(tmp_path, [APP.watch(handler="handlers:reconcile")], files, [APP])
    result = json_of(run_command(tmp_path, "rbac", "-o", "json"))
    rules = [rule for role in result["roles"] for rule in role["rules"] if "services" in rule["resources"]]
    assert result["proved"]
    assert [rule["verbs"] for rule in rules] == [["get", "list", "watch"]]
