"""The keys of watches.yaml, as `operator validate` shows them.

It warns of a key that it doesn't know or ignores, so a file that passes with --strict has only live keys.
"""

import re

import pytest
import yaml

from helpers import write_files
from promises.versions import TODAY

SELECTOR = {
    "matchLabels": {"tier": "gold"},
    "matchExpressions": [
        {"key": "a", "operator": "In", "values": ["x"]},
        {"key": "b", "operator": "NotIn", "values": ["x"]},
        {"key": "c", "operator": "Exists"},
        {"key": "d", "operator": "DoesNotExist"},
    ],
}
JOB = {"group": "batch", "version": "v1", "kind": "Job"}
ROLE, PLAYBOOK, HANDLER = {"role": "plain"}, {"playbook": "plain.yml"}, {"handler": "plain:reconcile"}
CHART = {"chart": "chart"}
FINALIZER = {"name": "example.com/clean", "vars": {"state": "absent"}}
FOR_ALL = {
    "reconcilePeriod": "1m30s",
    "timeout": "10m",
    "maxConcurrentReconciles": 3,
    "selector": SELECTOR,
    "runOnce": True,
    "manageStatus": False,
    "prune": True,
    "ownOnApply": False,
    "watchDependentResources": False,
    "watchClusterScopedResources": True,
    "watchReadResources": True,
    "watchOwnWrites": True,
    "watchAnnotationsChanges": True,
    "blacklist": [JOB],
    "triggers": [JOB | {"childStatus": True, "selector": SELECTOR}, JOB | {"byName": True}],
}
FOR_ANSIBLE = {
    "vars": {"a": {"b": [1]}},
    "snakeCaseParameters": False,
    "markUnsafe": False,
    "legacyMeta": True,
    "maxRunnerArtifacts": 3,
}
FOR_CHARTS = {"overrideValues": {"a.b": "c"}, "dryRunOption": "server", "releaseName": "x", "crds": "skip"}
ADMISSION = {
    "path": "/check",
    "timeoutSeconds": 30,
    "sideEffects": "NoneOnDryRun",
    "operations": ["CREATE", "UPDATE", "DELETE", "CONNECT"],
    "failurePolicy": "Ignore",
    "namespaceSelector": SELECTOR,
    "objectSelector": SELECTOR,
    "matchConditions": [{"name": "always", "expression": "true"}],
}
ENTRIES = [
    ROLE | FOR_ALL | FOR_ANSIBLE | {"finalizer": FINALIZER | ROLE},
    PLAYBOOK | FOR_ALL | FOR_ANSIBLE | {"finalizer": FINALIZER | PLAYBOOK},
    HANDLER | FOR_ALL | {"vars": {"a": 1}, "finalizer": FINALIZER | HANDLER},
    CHART | FOR_ALL | FOR_CHARTS,
    ROLE | {"finalizer": FINALIZER, "triggers": [JOB | {"byLabel": "example.com/for"}]},
    ROLE | {"reconcilePeriod": 0, "maxRunnerArtifacts": 0, "PRUNE": "yes", "runonce": "off", "timeout": None},
    *(ROLE | {"snakeCaseParameters": value} for value in (True, "top-level", "legacy")),
    *(CHART | {"dryRunOption": value} for value in ("client", "none", True, False)),
    *(CHART | {"crds": value} for value in ("create", "update")),
    {"webhooks": [{"type": "validating"} | PLAYBOOK | ADMISSION, {"type": "conversion"} | ROLE]},
    {"webhooks": [{"type": "mutating", "handler": "plain:admit", "operations": ["*"]}]},
    {"webhooks": [{"type": "mutating", "sideEffects": "None", "failurePolicy": "Fail"} | ROLE]},
]
CONTENT = {
    "roles/plain/tasks/main.yml": [{"debug": {"msg": "hello"}}],
    "plain.yml": [{"hosts": "localhost", "gather_facts": False, "roles": ["plain"]}],
    "plain.py": "def reconcile(resource, client): ...\ndef admit(request): ...\n",
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/templates/NOTES.txt": "",
}


@pytest.fixture
def project(tmp_path_factory):
    kinds = ({"group": "example.com", "version": "v1", "kind": f"Kind{n}"} for n in range(len(ENTRIES)))
    watches = [kind | entry for kind, entry in zip(kinds, ENTRIES, strict=True)]
    return write_files(tmp_path_factory.mktemp("project"), {"watches.yaml": watches, **CONTENT})


def validate(version, project):
    done = version.operator("validate", "--strict", cwd=project, check=False)
    return done.returncode, done.stderr


def test_every_key_and_value_is_still_accepted(release, project):
    assert validate(release, project) == (0, "")
    assert validate(TODAY, project) == (0, "")


def test_the_file_has_every_key_in_the_manual_of_the_release(release, project):
    [manual] = release.root.glob("docs/**/watches.md")
    tables = re.findall(r"^\| Key \|.*?\n\n", manual.read_text(), re.MULTILINE | re.DOTALL)
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE))
    documented = set(re.findall(r"`(\w+)", first_cells))
    used = {
        event.value
        for event in yaml.parse((project / "watches.yaml").read_text())
        if isinstance(event, yaml.ScalarEvent)
    }

    assert {"kind", "prune", "byLabel", "matchConditions"} <= documented <= used


def test_a_lost_key_or_value_is_noticed(first_release, project, tmp_path):
    altered = first_release.altered(
        tmp_path,
        ("watches/entry.py", '"runOnce", "prune"', '"prune"'),
        ("watches/entry.py", '    "update": "update",\n', ""),
        ("watches/webhooks.py", '"path", "timeoutSeconds"', '"path"'),
    )

    status, problems = validate(altered, project)

    assert status == 1
    assert all(word in problems for word in ("'runOnce'", "'update'", "'timeoutSeconds'")), problems
