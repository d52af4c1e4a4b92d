"""An entry whose steps are a playbook, charts and handlers."""

import pytest
import yaml

from charts import chart_files, revisions, run_now, says, text
from commands import json_of, k8s_task, run_command, secret
from helpers import Kind, config_map, write_files, write_project
from scripted_operator import claim, messages
from watchkeeper.testing import Operator, condition, eventually

GROUP = Kind().group
MIXED, CHANGING = Kind("Mixed", GROUP), Kind("Changing", GROUP)
PASSWORD = "correct-horse-battery"
HANDLERS = """
    from watchkeeper import PermanentError, Waiting

    def note(resource, client, word):
        found = client.find("ConfigMap", "journal")
        has_release = client.find("ConfigMap", resource.name) is not None
        client.patch(found, {"data": {"text": f"{found['data']['text']} {word}:{has_release}"}})

    def gate(resource, client):
        if resource.spec.get("refuse"):
            raise PermanentError("the gate is shut")
        resource.output = {"code": "007", "after": sorted(resource.run.outputs)}

    def finish(resource, client):
        head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "finished"}}
        client.apply(head | {"data": {"revision": str(resource.run.outputs["server"]["revision"])}})

    def undo_gate(resource, client):
        if client.find("ConfigMap", "hold"):
            raise Waiting("it is held")
        note(resource, client, "gate")

    def undo_finish(resource, client):
        note(resource, client, "finish")
    """
ACCOUNT = [
    k8s_task("Keep the account", secret("account", password=PASSWORD)),
    {"set_fact": {"step_output": {"secret": "account", "code": "{{ watchkeeper_run.outputs.gate.code }}"}}},
    {"name": "Spoil it", "set_fact": {"step_output": [float("nan")]}, "when": "spoil is defined"},
]


def handler(name, **keys):
    return {"handler": f"handlers:{name}", **keys}


def undone(name):
    return handler(name, finalizer={"name": f"example.com/{name}", "handler": f"handlers:undo_{name}"})


def chart(name, *objects):
    return {"name": name, "chart": "chart", "values": {"objects": list(objects)}}


SERVER = {"password": "{{ secret(outputs.account.secret).password }}", "code": "{{ outputs.account.code }}"}
ENTRY = MIXED.watch(
    steps=[
        undone("gate"),
        {"playbook": "account.yml"},
        {"name": "server", "chart": "chart", "values": {"data": SERVER}},
        chart("proxy"),
        undone("finish"),
    ],
    prune=True,
    status={"seen": "{{ outputs.gate.after }}", "proxy": "{{ outputs.proxy.name }}"},
)


def project_of(folder, entry, kind):
    play = [{"hosts": "localhost", "gather_facts": False, "tasks": ACCOUNT}]
    files = chart_files() | {"handlers.py": HANDLERS, "account.yml": play}
    return write_project(folder, [entry], files, [kind])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("project"), ENTRY, MIXED)


@pytest.fixture(scope="module")
def operator(start_module_operator, project):
    return start_module_operator(project)


@pytest.fixture
def journal(cluster):
    cluster.create(config_map("journal", {"text": ""}))
    return lambda: cluster.get("ConfigMap", "journal")["data"]["text"].split()


@pytest.fixture
def command(project, sandbox, cluster):
    place = [f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}"]
    return lambda *words, **options: run_command(project, *words, *place, **options)


def test_outputs_pass_forward_and_finalizers_go_in_reverse(operator, cluster, journal, command):
    app = cluster.wait_ready(cluster.create(MIXED.new()))
    assert cluster.get("ConfigMap", "sample")["data"] == {
        "colour": "blue",
        "password": PASSWORD,
        "code": "007",
    }
    assert cluster.get("ConfigMap", "finished")["data"] == {"revision": "1"}
    assert (app["status"]["seen"], app["status"]["proxy"]) == ([], "sample-proxy")
    assert revisions(cluster) == revisions(cluster, "sample-proxy") == {1: "deployed"}
    assert {step: each["name"] for step, each in app["status"]["releases"].items()} == {
        "server": "sample",
        "proxy": "sample-proxy",
    }
    assert PASSWORD not in yaml.safe_dump(app)
    assert "watchkeeper.dev/owned-by" not in cluster.get("ConfigMap", "sample")["metadata"]["annotations"]
    assert operator.metric("watchkeeper_steps_total", step="proxy", result="succeeded") >= 1
    explained = command("explain", "mixed/sample").stdout
    assert all(step in explained for step in ("gate", "account", "server", "proxy", "finish")), explained

    cluster.create(config_map("hold"))
    cluster.delete(app)
    says(cluster, app, 'Step "gate"', "it is held")
    assert revisions(cluster) == revisions(cluster, "sample-proxy") == {}
    cluster.delete("ConfigMap", "hold")
    cluster.wait_gone(app)
    assert journal() == ["finish:True", "gate:False"]


def test_a_run_stops_at_the_first_step_that_is_not_done(operator, cluster, journal):
    app = cluster.create(MIXED.new(spec={"refuse": True}))
    assert says(cluster, app)["message"] == 'Step "gate": the gate is shut'
    assert (cluster.find("Secret", "account"), revisions(cluster)) == (None, {})

    cluster.patch(app, {"spec": {"refuse": False, "spoil": True}})
    says(cluster, app, 'Step "account": Task "Spoil it" set step_output to a value that JSON cannot hold')

    cluster.wait_ready(cluster.patch(app, {"spec": {"spoil": None}}))
    cluster.patch(app, {"spec": {"refuse": True}})
    says(cluster, app, "the gate is shut")
    assert cluster.get(app)["status"]["proxy"] == "sample-proxy"
    assert cluster.find("ConfigMap", "finished")
    assert revisions(cluster) == {1: "deployed"}


def test_a_plan_names_the_step_of_each_change(operator, cluster, command):
    plan = json_of(command("plan", "-f", "-", "--output=json", stdin=yaml.safe_dump(MIXED.new())))
    made = [(each["name"], each["step"]) for each in plan["changes"] if each["kind"] == "ConfigMap"]
    assert made == [("sample", "server"), ("sample-proxy", "proxy"), ("finished", "finish")]


def test_steps_come_and_go_and_the_data_stays(tmp_path, sandbox, cluster):
    def change_to(**keys):
        write_files(tmp_path, {"watches.yaml": [CHANGING.watch(**keys)]})
        operator.restart()

    def releases():
        return {step: each["name"] for step, each in cluster.get(app)["status"].get("releases", {}).items()}

    first = {"chart": "chart", "values": {"objects": []}}
    second = chart("store", yaml.safe_dump(claim("data")), text("Secret", "login"))
    project_of(tmp_path, CHANGING.watch(**first), CHANGING)
    with Operator(tmp_path, sandbox, namespace=cluster.namespace) as operator:
        app = cluster.wait_ready(cluster.create(CHANGING.new()))
        uid = cluster.get("ConfigMap", "sample")["metadata"]["uid"]

        change_to(steps=[handler("gate")])  # This could as well be a second operator for the kind.
        run_now(cluster, app, operator)
        assert revisions(cluster) == {1: "deployed"}
        assert any("helm" in name for name in cluster.get(app)["metadata"]["finalizers"])

        change_to(steps=[first | {"name": "server"}, second, handler("finish")], prune=True)
        eventually(lambda: releases() == {"server": "sample", "store": "sample-store"})
        cluster.wait_for("ConfigMap", "finished")

        change_to(steps=[handler("gate"), first | {"name": "renamed"}], prune=True)
        eventually(lambda: releases() == {"renamed": "sample"})
        assert (revisions(cluster), revisions(cluster, "sample-store")) == ({1: "deployed"}, {})
        assert cluster.get("ConfigMap", "sample")["metadata"]["uid"] == uid
        assert cluster.find("ConfigMap", "sample-store") is cluster.find("ConfigMap", "finished") is None
        assert cluster.find(claim("data"))
        assert cluster.find("Secret", "login")
        assert "may hold data" in " ".join(eventually(lambda: messages(cluster, app, "Kept")))

        change_to(steps=[handler("gate")])
        eventually(lambda: not releases())
        app = cluster.wait_ready(app)
        assert (revisions(cluster), condition(app, "Deployed")) == ({}, None)
        assert not [name for name in app["metadata"]["finalizers"] if "helm" in name]
