"""`operator test`. Each run starts a sandbox, so most tests share one, of a project with every fault."""

from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import scaffolding
from commands import json_of, k8s_task, run_command, workload
from helpers import FREE_FORM, REPOSITORY, Kind, config_map, write_project

SOUND, RESTLESS, FORGETFUL, LITTERING, BROKEN = KINDS = [
    Kind(name) for name in ("Sound", "Restless", "Forgetful", "Littering", "Broken")
]
PASSWORD = "correct-horse-battery"

HANDLERS = f"""
    from watchkeeper import Denied, PermanentError, Requeue

    def thing(kind, name, ownership=None, **fields):
        notes = {{"watchkeeper.dev/ownership": ownership}} if ownership else {{}}
        metadata = {{"name": name, "annotations": notes}}
        return {{"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}}

    def sound(resource, client):
        print("a handler may print")
        client.apply(thing("Secret", "login", "keep", stringData={{"password": "{PASSWORD}"}}))
        data = {{"size": str(resource.spec.get("size")), "url": "db://{PASSWORD}"}}
        client.apply(thing("ConfigMap", "settings", data=data))
        client.patch(resource, {{"status": {{"seen": True}}}}, subresource="status")
        web = client.apply({workload("web")!r})
        if "observedGeneration" not in web["status"]:
            return Requeue(after=0.2)

    def forgetful(resource, client):
        if not resource.status.get("done"):
            client.apply(thing("ConfigMap", "once"))
        resource.status["done"] = True

    def littering(resource, client):
        client.apply(thing("ClusterRole", "litter", apiVersion="rbac.authorization.k8s.io/v1"))

    def broken(resource, client):
        raise PermanentError("it cannot be done")

    def limit(admission):
        if admission.object["spec"].get("size", 0) > 9:
            raise Denied("nine at most")
    """
ROLE = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "left"}}
RESTLESS_TASKS = [
    k8s_task("Stamp it", config_map("stamp", {"at": "t{{ now().timestamp() }}"})),
    k8s_task("Make it", ROLE),
    k8s_task("Label it", ROLE | {"metadata": {"name": "left", "labels": {"a": "b"}}}),
]
# With no room in the status, the record goes into an annotation, and changes it with every run.
STATUS = {"conditions": {"type": "array", "items": FREE_FORM}, "seen": {"type": "boolean"}}
CLOSED_STATUS = {
    "type": "object",
    "properties": {"spec": FREE_FORM, "status": {"type": "object", "properties": STATUS}},
}
APPLY = {"apply": "deploy/crds/sound_cr.yaml"}
SCENARIOS = {
    "passing": [
        APPLY,
        {"expect": "Secret/login", "has": {"stringData": {"password": PASSWORD}}},
        {"edit": "Deployment/web", "set": {"status": {"collisionCount": 2}}},
        {
            "expect": "apps/v1/Deployment/web",
            "has": {"status": {"collisionCount": 2, "observedGeneration": 1}},
        },
        {"edit": "Sound/sample", "set": {"spec": {"size": 2}}},
        {"expect": "Sound/sample", "conditions": {"Ready": {"status": True, "message": "succeeded"}}},
        {"expect": "cm/settings", "has": {"data": {"size": "2"}}},
        {"edit": "Sound/sample", "set": {"spec": {"size": 10}}, "refused": "nine at most"},
        {"apply": config_map("aside"), "namespace": "elsewhere"},
        {"expect": "ConfigMap/aside", "namespace": "elsewhere"},
        {"delete": "Sound/sample"},
        {"expect": "ConfigMap/settings", "absent": True},
    ],
    "differs": [
        APPLY,
        {"expect": "ConfigMap/settings"},
        {"expect": "ConfigMap/settings", "has": {"data": {"size": "5", "url": "x"}}, "timeout": "100ms"},
    ],
    "accepted": [APPLY | {"refused": True}],
    "crashed": [{"apply": SOUND.new(spec={"size": "big"}), "refused": True}],
    "refused": [{"apply": SOUND.new(spec={"size": 10})}],
    "failing-run": [
        {"apply": BROKEN.new()},
        {"expect": "Broken/sample", "conditions": {"Ready": False}},
        {"expect": "ConfigMap/result", "timeout": "100ms"},
    ],
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    watches = [kind.watch(handler=f"handlers:{kind.kind.lower()}") for kind in KINDS if kind is not RESTLESS]
    watches[0]["webhooks"] = [{"type": "validating", "handler": "handlers:limit"}]
    files = {
        "handlers.py": HANDLERS,
        f"deploy/crds/{SOUND.group}_sounds_crd.yaml": SOUND.crd(CLOSED_STATUS),
        "roles/restless/tasks/main.yml": RESTLESS_TASKS,
        "tests/fixture.yaml": config_map("no-scenario"),
        **{f"deploy/crds/{kind.kind.lower()}_cr.yaml": kind.new() for kind in KINDS},
        **{f"tests/{name}.yaml": {"steps": steps} for name, steps in SCENARIOS.items()},
    }
    folder = write_project(
        tmp_path_factory.mktemp("faults"), [*watches, RESTLESS.watch(role="restless")], files, KINDS
    )
    done = run_command(folder, "test", "--output=json", "--junit=out/junit.xml")
    results = {(each["group"].partition("/")[0], each["name"]): each for each in json_of(done, 1)["results"]}
    failures = {key: each["message"] for key, each in results.items() if each["verdict"] == "failed"}
    return SimpleNamespace(done=done, results=results, failures=failures, junit=folder / "out/junit.xml")


def test_only_the_faults_fail(ran):
    assert ran.failures.keys() == {
        ("Restless", "a second run changes nothing"),
        ("Restless", "deletion leaves only what is kept"),
        ("Forgetful", "deleted children come back"),
        ("Littering", "deletion leaves only what is kept"),
        ("Broken", "runs"),
        *(("scenarios", f"tests/{name}.yaml") for name in SCENARIOS if name != "passing"),
    }, ran.done.stderr
    assert [each["verdict"] for key, each in ran.results.items() if key[0] == "Sound"] == ["passed"] * 4
    assert ran.results["scenarios", "tests/passing.yaml"]["verdict"] == "passed"


@pytest.mark.parametrize(
    ("key", "parts"),
    [
        (
            ("Restless", "a second run changes nothing"),
            ["The task 'Stamp it' changed ConfigMap samples-1/stamp", '~ data.at: "t'],
        ),
        (
            ("Forgetful", "deleted children come back"),
            ["ConfigMap samples-1/once was deleted and did not come back"],
        ),
        (
            ("Littering", "deletion leaves only what is kept"),
            ["ClusterRole litter is still there", "prune: true"],
        ),
        (
            ("Restless", "deletion leaves only what is kept"),
            ["ClusterRole left, made by the task 'Make it',"],
        ),
        (("Broken", "runs"), ["it cannot be done"]),
        (
            ("scenarios", "tests/differs.yaml"),
            [
                "tests/differs.yaml:4: expect ConfigMap/settings",
                'data.size: expected "5", found "None"',
                "db://********",
            ],
        ),
        (("scenarios", "tests/accepted.yaml"), ["Expected a refusal, but the cluster accepted it"]),
        (("scenarios", "tests/crashed.yaml"), ["Expected a refusal, but it was an error", "TypeError"]),
        (("scenarios", "tests/refused.yaml"), ["The cluster refused", "nine at most"]),
        (("scenarios", "tests/failing-run.yaml"), ["There is no ConfigMap", "failed: it cannot be done"]),
    ],
)
def test_a_failure_says_what_and_where(ran, key, parts):
    for part in parts:
        assert part in ran.failures[key]


def test_a_failure_names_no_run_of_another_sample(ran):
    assert "it cannot be done" not in ran.failures["Restless", "a second run changes nothing"]


def test_junit_has_every_result_and_no_secret(ran):
    root = ElementTree.parse(ran.junit).getroot()
    assert (int(root.get("tests")), int(root.get("failures"))) == (len(ran.results), len(ran.failures))
    assert {failure.text for failure in root.iter("failure")} == set(ran.failures.values())
    assert PASSWORD not in ran.junit.read_text() + ran.done.stdout + ran.done.stderr


@pytest.mark.slow
def test_the_examples_pass():
    done = run_command(REPOSITORY, "test")
    assert done.returncode == 0, done.stdout + done.stderr
    for path in (REPOSITORY / "tests").glob("*.yaml"):
        assert f"PASS tests/{path.name}" in done.stdout
    assert "SKIP" not in done.stdout


@pytest.mark.slow
def test_what_is_scaffolded_passes(tmp_path):
    project = scaffolding.init(tmp_path)
    for backend, kind in (("ansible", "Site"), ("helm", "Shop"), ("python", "Store")):
        scaffolding.operator(project, f"create api --group=apps --version=v1 --kind={kind} --type={backend}")
    result = json_of(run_command(project, "test", "--output=json"))
    assert result["summary"] == {"passed": 15, "failed": 0, "skipped": 0}
