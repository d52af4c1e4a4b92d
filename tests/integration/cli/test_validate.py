"""The output and exit status of `operator validate`."""

import pytest
from click.testing import CliRunner

from commands import run_command
from helpers import FREE_FORM, REPOSITORY, Kind, write_files, write_project
from scaffolding import init, invoke, new, operator
from watchkeeper.cli.main import main


def test_validate_passes_with_a_warning_unless_strict_and_fails_on_an_error(tmp_path, monkeypatch):
    watches = "- {version: v1, kind: Pod, role: app, prun: true}"
    monkeypatch.chdir(write_files(tmp_path, {"watches.yaml": watches, "roles/app/tasks/main.yml": "[]"}))
    result = CliRunner().invoke(main, ["validate"])
    assert (result.exit_code, result.stdout) == (0, "watches.yaml:1: Pod (v1) is valid\n")
    assert "did you mean 'prune'?" in result.stderr
    assert CliRunner().invoke(main, ["validate", "--strict"]).exit_code == 1
    result = CliRunner().invoke(main, ["validate", "--watches-file=none.yaml"])
    assert (result.exit_code, "none.yaml does not exist" in result.stderr) == (1, True)


def test_a_refused_sample_is_an_error_and_a_pruned_field_or_an_unlisted_collection_a_warning(tmp_path):
    kind, spec = Kind(), {"type": "object", "properties": {"size": {"type": "integer"}}}
    files = {
        "roles/app/tasks/main.yml": [{"debug": {"msg": "{{ 'a' | acme.tools.shout }}"}}],
        "deploy/crds/crd.yaml": kind.crd(FREE_FORM | {"properties": {"spec": spec}}),
        "deploy/crds/cr.yaml": kind.new("a", {"sise": 1}),
    }
    result = invoke(write_project(tmp_path, [kind.watch(role="app")], files), "validate")
    collection, field = result.stderr.splitlines()
    assert result.exit_code == 0
    assert collection.startswith("Warning: roles/app/tasks/main.yml:2: ") and "acme.tools" in collection
    assert field.startswith("Warning: deploy/crds/cr.yaml: Widget a: spec.sise: ") and "'size'?" in field

    write_project(tmp_path, [kind.watch(handler="idle:run")], {"idle.py": "def run(resource, client): ..."})
    assert "--strict allows no warnings" in invoke(tmp_path, "validate --strict").stderr
    result = invoke(write_files(tmp_path, {"deploy/crds/cr.yaml": kind.new("a", {"size": "1"})}), "validate")
    assert result.exit_code == 1
    assert result.stderr == 'Error: deploy/crds/cr.yaml: Widget a: spec.size: "1" must be of type integer\n'


@pytest.mark.slow
def test_the_repository_has_no_warning():
    assert run_command(REPOSITORY, "validate", "--strict").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["ansible", "helm", "python"])
def test_a_scaffold_of_either_layout_has_no_warning(tmp_path_factory, backend):
    plain = new(tmp_path_factory.mktemp("plain"), backend=backend)
    kustomized = init(tmp_path_factory.mktemp("kustomized"), f"--plugins={backend}")
    for project in (plain, kustomized):
        operator(project, "create api --group=cache --version=v1 --kind=Note")
        done = run_command(project, "validate", "--strict")
        assert (done.returncode, done.stderr) == (0, "")
