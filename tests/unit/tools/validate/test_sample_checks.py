"""What `validate` says of samples. An integration test compares the same cases with the API server."""

import pytest

from helpers import Kind, config_map, write_project
from sample_cases import CASES, NUMBER, SCHEMA, mapping
from watchkeeper.project.project import Project
from watchkeeper.tools.validate.samples import Findings, check_sample, check_samples

KIND = Kind()
SIZED = KIND.crd(mapping(spec=mapping(["size"], size=NUMBER)))


@pytest.mark.parametrize("name", CASES)
def test_a_finding_names_the_field_and_the_cause(name):
    case = CASES[name]
    found = check_sample(KIND.new(spec={name: case.value}), [KIND.crd(SCHEMA)])
    assert [each.startswith(f"spec.{name}{case.error}") for each in found.errors] == [True] * bool(case.error)
    pruned = [each.partition(": ")[0] for each in found.warnings]
    assert pruned == [f"spec.{name}{case.unknown}"] * bool(case.unknown)


def test_a_version_that_is_not_served_is_an_error():
    found = check_sample(Kind(group=KIND.group, version="v2").new(), [SIZED])
    assert found == Findings(["apiVersion: the CRD does not serve v2; use v1"])


def test_a_kind_from_elsewhere_is_reported_only_if_it_looks_misspelt():
    assert check_sample(config_map("a"), [SIZED]) == Findings()
    assert check_sample(Kind("Backup", KIND.group).new(), [SIZED]) == Findings()
    [warning] = check_sample(Kind("Widgit", KIND.group).new(), [SIZED]).warnings
    assert "did you mean 'Widget'?" in warning


@pytest.mark.parametrize("size", [{"type": "int"}, {"minimum": "1"}, "integer", {"properties": ["a"]}])
def test_a_malformed_crd_is_a_warning(size):
    found = check_sample(KIND.new(spec={"size": 1}), [KIND.crd(mapping(spec=mapping(size=size)))])
    assert (found.errors, "its CRD is malformed" in found.warnings[0]) == ([], True)


def test_a_reference_in_a_schema_is_not_followed():
    crd = KIND.crd(mapping(spec=mapping(size={"$ref": "#/nowhere"})))
    assert check_sample(KIND.new(spec={"size": 1}), [crd]) == Findings()


def test_a_template_and_what_a_mutating_webhook_may_mend_are_only_warnings(tmp_path, monkeypatch):
    watches = [KIND.watch(webhooks=[{"type": "mutating", "playbook": "default.yml"}])]
    files = {"default.yml": "[]", "crds/crd.yaml": SIZED, "config/samples/b.yaml": KIND.new()}
    monkeypatch.chdir(write_project(tmp_path, watches, files | {"config/samples/a.yaml": "{% if a %}\n"}))
    found = check_samples(Project(tmp_path))
    template, mended = found.warnings
    assert (found.errors, template.startswith("config/samples/a.yaml:1: ")) == ([], True)
    assert mended.startswith("config/samples/b.yaml: Widget sample: spec.size: the CRD requires it")


@pytest.mark.parametrize(("patches", "counts"), [("", (1, 0)), ("[{path: size.yaml}]", (0, 1))])
def test_what_a_kustomize_patch_may_mend_is_only_a_warning(tmp_path, patches, counts):
    files = {"a.yml": "[]", "config/crd/bases/crd.yaml": SIZED, "config/samples/a.yaml": KIND.new()}
    files["config/crd/kustomization.yaml"] = f"patches: {patches}\n"
    found = check_samples(Project(write_project(tmp_path, [KIND.watch(playbook="a.yml")], files)))
    assert (len(found.errors), len(found.warnings)) == counts


def test_a_crd_that_cannot_be_read_is_a_warning(tmp_path):
    files = {"crds/crd.yaml": "kind: CustomResourceDefinition\nspec: [", "config/samples/a.yaml": KIND.new()}
    found = check_samples(Project(write_project(tmp_path, [], files)))
    assert (found.errors, "crd.yaml:2: not valid YAML" in found.warnings[0]) == ([], True)
