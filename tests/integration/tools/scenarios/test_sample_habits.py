"""The checks of samples, on roles that have the habits of operator-sdk projects."""

import json

import pytest

from commands import k8s_task, run_command, secret
from helpers import Kind, config_map, write_project
from pod_specs import claim, controlled, pod, service
from watchkeeper.tools.scenarios.dependencies import DEPENDS_ON

APP, BACKUP, RESTORE = KINDS = [Kind(name) for name in ("App", "Backup", "Restore")]
HERE = "{{ ansible_operator_meta.namespace }}"
TIMEOUT = 10
VOLUMES = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def ask(name, path, **keywords):
    return {"uri": {"url": f"https://{name}.{HERE}.svc.cluster.local:8443{path}"}, **keywords}


APP_TASKS = [
    k8s_task("Key", secret("key", key="not-to-be-lost"), register="key"),
    k8s_task("Keep the key", secret("key") | {"metadata": {"name": "key", "ownerReferences": None}}),
    k8s_task("Claim", claim("data")),
    k8s_task("Service", service("web")),
    k8s_task("Server", controlled("Deployment", pod("web", volumes=VOLUMES))),
    ask("web", "/status?full=1", register="up", until="up.json.ready | default(false)", retries=99, delay=1),
    ask("web", "/other", register="other", failed_when="other.status != 501"),
    ask("absent", "/", register="absent", failed_when="absent.status != 503"),
    # Each pause is shorter than the timeout, and together they are longer.
    *({"name": f"Pause {number}", "pause": {"seconds": 3}, "when": "key.changed"} for number in range(4)),
    k8s_task("Done", config_map("done")),
]
HANDLERS = """
    import time
    from watchkeeper import PermanentError

    def config_map(name):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}

    def backup(resource, client):
        if not client.find("ConfigMap", "done"):
            raise PermanentError("it came too early")
        if not resource.status.get("done"):
            time.sleep(1)
            client.apply(config_map("notes"))
        client.apply(config_map("dump"))
        resource.status["done"] = True

    def restore(resource, client):
        client.get("ConfigMap", "dump")
        if not resource.status.get("done"):
            client.delete("ConfigMap", "notes")
        client.apply(config_map("notes"))
        resource.status["done"] = True
    """
RULES = [{"match": {"name": "web-*"}, "http": [{"request": "GET /status?*", "body": '{"ready": true}'}]}]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    after_app = {DEPENDS_ON: f"{APP.group}/App/sample"}
    samples = {
        "app": APP.new(),
        "a-restore": RESTORE.new(annotations=after_app),  # It keeps failing until the backup is done.
        "backup": BACKUP.new(annotations=after_app),
    }
    files = {
        "handlers.py": HANDLERS,
        "roles/app/tasks/main.yml": APP_TASKS,
        "tests/pods.yaml": RULES,
        **{f"config/samples/{name}.yaml": each for name, each in samples.items()},
    }
    watches = [APP.watch(role="app"), *(k.watch(handler=f"handlers:{k.kind.lower()}") for k in KINDS[1:])]
    folder = write_project(tmp_path_factory.mktemp("habits"), watches, files, KINDS)
    return run_command(folder, "test", "--output=json", f"--timeout={TIMEOUT}s")


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        pytest.param("App", "runs", id="a long role asks its Service"),
        pytest.param("Backup", "runs", id="a sample is applied after the one that it depends on"),
        pytest.param("Restore", "runs", id="a sample may fail until another is done"),
        pytest.param("App", "deleted children come back", id="a role waits for a pod that has a claim"),
        pytest.param("App", "deletion leaves only what is kept", id="a role removes an owner reference"),
        pytest.param("Backup", "deletion leaves only what is kept", id="another sample made its child anew"),
    ],
)
def test_it_passes_when(done, kind, check):
    results = {(each["group"], each["name"]): each for each in json.loads(done.stdout)["results"]}
    result = results[f"{kind}/sample", check]
    assert result["verdict"] == "passed", result["message"]


def test_a_request_that_no_rule_answers_gets_a_rule_to_add(done):
    assert '- {match: {container: "main"}, http: [{request: "GET /other", status: 200' in done.stderr
