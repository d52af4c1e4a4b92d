"""What a person wrote in a project's manifests outlives the commands that rewrite them."""

import pytest

from commands import run_command
from helpers import write_files
from scaffolding import new, operator, refusal, spec_schema, verbs
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project

CRD = "deploy/crds/cache.example.com_apps_crd.yaml"
SPECS = "roles/app/meta/argument_specs.yml"
VERSION = ["spec", "versions", 0]
SPEC = [*VERSION, "schema", "openAPIV3Schema", "properties", "spec"]
CEL = "x-kubernetes-validations"
RULE = {"rule": "self.replicas <= 9", "message": "too many"}


def put(project, path, value):
    with Project.scaffolded(project).changing() as opened, opened.editing(CRD) as document:
        document.put(path, value)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def forget_what_was_generated(project):
    for record in project.glob("deploy/crds/.*.generated"):
        record.unlink()


def describe(project, **options):
    write_files(project, {SPECS: {"argument_specs": {"main": {"options": options}}}})
    return operator(project, "generate manifests")


@pytest.fixture
def role_project(tmp_path):
    project = new(tmp_path)
    describe(project, replicas={"type": "int"}, tier={"choices": ["a", "b"]})
    return project


@pytest.mark.parametrize("has_record", [True, False])
def test_additions_to_a_schema_stay_while_it_follows_the_argument_specs(role_project, has_record):
    put(role_project, [*SPEC, "properties", "replicas"], {"type": "integer", "minimum": 1, "default": 3})
    put(role_project, [*SPEC, CEL], [RULE])
    put(role_project, [*SPEC, "required"], ["tier"])
    replace(role_project / CRD, "minimum: 1", "minimum: 1  # Never none.")
    if not has_record:
        forget_what_was_generated(role_project)
    operator(role_project, "generate manifests --check")

    describe(role_project, replicas={"type": "int"}, tier={"choices": ["a", "b"]}, zone={"required": True})

    schema = spec_schema(role_project / CRD)
    assert schema["properties"]["replicas"] == {"type": "integer", "minimum": 1, "default": 3}
    assert (schema[CEL], schema["required"]) == ([RULE], ["tier", "zone"])
    assert "minimum: 1  # Never none." in (role_project / CRD).read_text()
    operator(role_project, "generate manifests --check")


def test_what_the_source_changes_or_removes_goes(role_project):
    put(role_project, [*SPEC, "properties", "replicas", "minimum"], 1)
    put(role_project, [*SPEC, "required"], ["replicas"])

    output = describe(role_project, tier={"choices": ["c"]})

    assert spec_schema(role_project / CRD) == {
        "type": "object",
        "properties": {"tier": {"type": "string", "enum": ["c"]}},
    }
    assert "loses your edits to these" in output
    assert "v1.spec.replicas" in output


@pytest.mark.parametrize("has_record", [True, False])
def test_an_edit_wins_over_the_source_and_is_pointed_out(role_project, has_record):
    put(role_project, [*SPEC, "properties", "tier", "enum"], ["mine"])
    put(role_project, [*SPEC, "properties", "replicas"], {"x-kubernetes-int-or-string": True})
    edited = spec_schema(role_project / CRD)
    replace(role_project / SPECS, "- b", "- c")
    if not has_record:
        forget_what_was_generated(role_project)
    assert CRD in refusal(role_project, "generate manifests --check")

    output = operator(role_project, "generate manifests")

    assert spec_schema(role_project / CRD) == edited
    assert "v1.spec.tier.enum" in output.partition("--discard-edits")[2]
    operator(role_project, "generate manifests --check")
    operator(role_project, "generate manifests --discard-edits")
    assert spec_schema(role_project / CRD)["properties"] == {
        "replicas": {"type": "integer"},
        "tier": {"type": "string", "enum": ["a", "c"]},
    }


def test_a_field_that_was_taken_out_of_the_crd_comes_back(role_project):
    put(role_project, [*SPEC, "properties"], {"replicas": {"type": "integer"}})
    operator(role_project, "generate manifests")
    assert "tier" in spec_schema(role_project / CRD)["properties"]


@pytest.mark.parametrize("has_record", [True, False])
def test_edits_to_a_crd_from_models_stay(tmp_path, has_record):
    project = new(tmp_path, backend="python")
    [crd] = read_objects(project / CRD)
    column = {"name": "Image", "type": "string", "jsonPath": ".spec.image"}
    columns = [column, *crd["spec"]["versions"][0]["additionalPrinterColumns"]]
    put(project, [*VERSION, "additionalPrinterColumns"], columns)
    put(project, ["spec", "names", "shortNames"], ["ap"])
    put(project, [*SPEC, "properties", "replicas", "minimum"], 1)
    put(project, [*SPEC, "properties", "replicas", CEL], [{"rule": "self % 2 == 1"}])
    [edited] = read_objects(project / CRD)
    if not has_record:
        forget_what_was_generated(project)
    replace(project / "controllers/app.py", "    image: str", "    zone: str | None = None\n    image: str")

    assert run_command(project, "generate", "manifests").returncode == 0

    [crd] = read_objects(project / CRD)
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["zone"]
    assert crd == edited


def test_forcing_one_kind_leaves_the_edits_of_another(role_project):
    put(role_project, [*SPEC, CEL], [RULE])
    operator(role_project, "create api --group cache --version v1 --kind Other --force")
    assert spec_schema(role_project / CRD)[CEL] == [RULE]


def test_a_rule_that_goes_from_between_the_marks_is_listed(role_project):
    mine = "  - {apiGroups: [batch], resources: [jobs], verbs: [get]}\n"
    replace(role_project / "deploy/role.yaml", "  # END generated", mine + "  # END generated")
    assert "resources: [jobs]" in operator(role_project, "generate manifests")
    assert verbs(role_project / "deploy/role.yaml", "Role", "jobs") == set()


def test_a_lost_end_mark_takes_no_rule_along(role_project):
    operator(role_project, "create webhook --group cache --version v1 --kind App --defaulting")
    mine = "  - {apiGroups: [batch], resources: [jobs], verbs: [get]}\n"
    replace(role_project / "deploy/role.yaml", "  # END generated rules\n", mine)
    assert "no `# END generated rules` after it" in refusal(role_project, "generate manifests")


def test_a_conversions_own_authority_stays(role_project):
    operator(role_project, "create api --group cache --version v2 --kind App")
    operator(role_project, "create webhook --group cache --version v1 --kind App --conversion")
    put(role_project, ["spec", "conversion", "webhook", "clientConfig", "caBundle"], "bWluZQ==")
    put(role_project, ["metadata", "annotations"], {"cert-manager.io/inject-ca-from": "shop/mine"})
    before = (role_project / CRD).read_text()
    operator(role_project, "generate manifests")
    assert (role_project / CRD).read_text() == before


def test_lines_added_to_the_bundles_dockerfile_stay(role_project):
    operator(role_project, "generate bundle")
    dockerfile = role_project / "bundle.Dockerfile"
    edited = dockerfile.read_text() + "# Mine.\nLABEL com.redhat.openshift.versions=v4.16\n"
    dockerfile.write_text(edited)
    operator(role_project, "generate bundle --channels=stable")
    assert dockerfile.read_text() == edited.replace('"alpha"', '"stable"')
