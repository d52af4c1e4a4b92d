"""The JSON Schema agrees with the loader, and scaffolds point editors to it."""

import json

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from helpers import REPOSITORY, write_files
from watchkeeper.cli.main import main
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.schema import SCHEMA_FILE, schema_text
from watchkeeper.support.errors import UserError

SCHEMA = json.loads(schema_text())
ENTRY = "- version: v1\n  kind: App\n  role: app\n"
MODELINE = f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n"


def mistakes(text):
    return list(Draft202012Validator(SCHEMA).iter_errors(yaml.safe_load(text)))


def test_it_is_a_schema_with_every_key_described():
    Draft202012Validator.check_schema(SCHEMA)
    assert sorted(SCHEMA["$defs"]["Watch"]["properties"]) == sorted(Watch.names())
    assert all(key["description"] for each in SCHEMA["$defs"].values() for key in each["properties"].values())


@pytest.mark.parametrize(
    ("line", "is_right"),
    [
        ("reconcilePeriod: 1m30s", True),
        ("reconcilePeriod: 0", True),
        ("manageStatus:", True),
        ("manageStatus: ${FLAG}", True),
        ("snakeCaseParameters: legacy", True),
        ("selector: {matchLabels: {a: 1}, matchExpressions: [{key: a, operator: In, values: [1]}]}", True),
        ("finalizer: {name: a, playbook: playbooks/app.yml}", True),
        ("blacklist: [{version: v1, kind: Pod}]", True),
        ("triggers: [{version: v1, kind: Pod, byName: true}]", True),
        ("webhooks: [{type: mutating, role: app, operations: ['*'], timeoutSeconds: 30}]", True),
        ("reconcilePeriod: 60", False),
        ("reconcilePeriod: soon", False),
        ("reconcilPeriod: 1m", False),
        ("prune: maybe", False),
        ("snakeCaseParameters: all", False),
        ("maxConcurrentReconciles: 0", False),
        ("vars: [a]", False),
        ("finalizer: {role: app}", False),
        ("triggers: [{kind: Pod, byName: true}]", False),
        ("webhooks: [{type: mutating, role: app, timeoutSeconds: 31}]", False),
        ("webhooks: [{type: mutating, role: app, chart: helm-charts/app}]", False),
    ],
)
def test_the_schema_and_the_loader_agree(load, monkeypatch, line, is_right):
    monkeypatch.setenv("FLAG", "true")
    text = f"{ENTRY}  {line}\n"
    try:
        loads_cleanly = not load(text).warnings
    except UserError:
        loads_cleanly = False
    assert (loads_cleanly, not mistakes(text)) == (is_right, is_right)


def test_the_examples_and_an_empty_file_meet_it():
    assert mistakes((REPOSITORY / "watches.yaml").read_text()) == mistakes("# No entries yet.") == []


def test_a_new_project_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["init", "--project-name=shop"]).exit_code == 0
    assert (tmp_path / "watches.yaml").read_text().startswith(MODELINE)
    assert json.loads((tmp_path / SCHEMA_FILE).read_text()) == SCHEMA


def test_any_project_can_be_given_it_once(project):
    saved = b"\xef\xbb\xbf" + ENTRY.replace("\n", "\r\n").encode()
    write_files(project, {"watches.yaml": saved})
    assert CliRunner().invoke(main, ["generate", "schema"]).exit_code == 0
    assert CliRunner().invoke(main, ["generate", "schema"]).stdout == "The schema is up to date.\n"
    assert (project / "watches.yaml").read_bytes() == saved[:3] + MODELINE.replace(
        "\n", "\r\n"
    ).encode() + saved[3:]
