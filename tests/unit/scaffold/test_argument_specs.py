import pytest

from helpers import write_files
from scaffolding import new, operator, refusal, spec_schema

SPECS = """
    argument_specs:
      main:
        short_description: A cache.
        options:
          replicas: {type: int, required: true, default: 1, description: [How many, pods.]}
          storage_class: {required: true, choices: [fast, 2]}
          s3_bucket: {type: path}
          zone_a_b: {type: raw}
          ansible_operator_meta: {type: dict, required: true}
          fixed: {type: bool}
          extra_ports:
            type: list
            elements: dict
            options:
              port_number: {type: int, required: true}
"""
CRD = "deploy/crds/cache.example.com_apps_crd.yaml"


@pytest.mark.parametrize("options", ["", "--generate-playbook"])
def test_argument_specs_become_the_schema_and_the_rest_of_the_crd_stays(tmp_path, options):
    project = new(tmp_path, options)
    crd = (project / CRD).read_text().replace("  scope:", "    shortNames: [a]  # Mine.\n  scope:")
    watches = (project / "watches.yaml").read_text() + "  vars: {fixed: true}\n"
    write_files(project, {"roles/app/meta/argument_specs.yml": SPECS, CRD: crd, "watches.yaml": watches})
    assert CRD in refusal(project, "generate manifests --check")
    operator(project, "generate manifests")
    port = {"type": "object", "properties": {"portNumber": {"type": "integer"}}, "required": ["portNumber"]}
    assert spec_schema(project / CRD) == {
        "description": "A cache.",
        "type": "object",
        "required": ["storageClass"],  # The role has a default for replicas.
        "properties": {
            "replicas": {"description": "How many pods. Defaults to 1.", "type": "integer"},
            "storageClass": {"type": "string", "enum": ["fast", "2"]},
            "s3Bucket": {"type": "string"},
            "zone_a_b": {"x-kubernetes-preserve-unknown-fields": True},  # No camelCase gives this variable.
            "extraPorts": {"type": "array", "items": port},
        },
    }
    assert "shortNames: [a]  # Mine." in (project / CRD).read_text()
    operator(project, "generate manifests --check")


def test_keys_follow_the_entrys_snake_casing(tmp_path):
    project = new(tmp_path)
    watches = (project / "watches.yaml").read_text() + "  snakeCaseParameters: top-level\n"
    write_files(project, {"roles/app/meta/main.yml": SPECS, "watches.yaml": watches})
    operator(project, "generate manifests")
    assert list(spec_schema(project / CRD)["properties"]["extraPorts"]["items"]["properties"]) == [
        "port_number"
    ]
