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


def schema_for(tmp_path, options):
    project = new(tmp_path)
    write_files(
        project, {"roles/app/meta/argument_specs.yml": f"argument_specs: {{main: {{options: {options}}}}}"}
    )
    output = operator(project, "generate manifests")
    return spec_schema(project / CRD), output


@pytest.mark.parametrize(
    ("option", "default"),
    [
        ("{type: int, default: '7'}", 7),
        ("{default: 7}", "7"),
        ("{default: y, choices: [y, n]}", "y"),
        ("{type: bool, default: 'no'}", False),
        ("{type: list, elements: int, default: '1,2'}", [1, 2]),
        ("{type: dict, default: {max_age: 1}, options: {max_age: {type: int}}}", {"maxAge": 1}),
        ("{type: dict, apply_defaults: true, options: {max_age: {default: a}}}", {}),
    ],
)
def test_a_nested_default_is_the_crds(tmp_path, option, default):
    schema, _ = schema_for(tmp_path, f"{{backup: {{type: dict, options: {{y: {option}}}}}}}")
    assert schema["properties"]["backup"]["properties"]["y"]["default"] == default
    assert "default" not in schema["properties"]["backup"]  # `when: backup is defined` keeps its meaning.


def test_a_default_is_the_crds_only_if_the_role_has_none(tmp_path):
    schema, _ = schema_for(tmp_path, "{replicas: {type: int, default: 2}, tier: {default: gold}}")
    assert {key: field.get("default") for key, field in schema["properties"].items()} == {
        "replicas": None,
        "tier": "gold",
    }
    assert schema["default"] == {}


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("{default: '{{ other }}'}", "Jinja"),
        ("{type: int, default: many}", "not of its type"),
        ("{default: c, choices: [a, b]}", "not among its choices"),
        ("{type: dict, default: {diskType: ssd}}", "diskType"),
    ],
)
def test_a_default_that_cannot_be_applied_is_not_promised(tmp_path, option, cause):
    schema, output = schema_for(tmp_path, f"{{tier: {option}}}")
    assert not schema["properties"]["tier"].keys() & {"default", "description"}
    assert "nothing applies the default of tier" in output
    assert cause in output


def test_a_no_break_space_does_not_hide_an_option(tmp_path):
    project = new(tmp_path)
    specs = "argument_specs:\n  main:\n    options:\n\u00a0     tier: {required: true}\n"
    write_files(project, {"roles/app/meta/argument_specs.yml": specs.encode()})
    assert "argument_specs.yml:4: a no-break space" in refusal(project, "generate manifests")
