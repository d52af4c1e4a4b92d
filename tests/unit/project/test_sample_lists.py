"""Which samples a project has, and in which namespaces."""

import pytest

from helpers import Kind, config_map, write_files, write_project
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scenarios.suite import load_suite

LISTING = "config/samples/kustomization.yaml"
FILES = {
    "config/samples/a.yaml": config_map("a", namespace="shop"),
    "config/samples/b.yaml": config_map("b", namespace="${NAMESPACE}"),
    "config/samples/c.yaml": config_map("c", namespace="default"),
    "config/samples/more/d.yaml": config_map("d"),
    "config/samples/more/kustomization.yml": {"resources": ["d.yaml"]},
    "examples/e.yaml": config_map("e", namespace="lab"),
}


def placed(samples):
    return [(each["metadata"]["name"], each["metadata"].get("namespace")) for each in samples]


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("resources:\n# Nothing yet.\n", [("a", None), ("b", None), ("c", None)]),
        ("resources: [c.yaml, b.yaml, a.yaml]", [("c", None), ("b", None), ("a", "shop")]),
        ("\ufeffresources:\r\n- more\r\n- ../../examples/e.yaml", [("d", None), ("e", "lab")]),
        ("namespace: demo\nresources: [a.yaml]\nbases: [more]", [("a", "demo"), ("d", "demo")]),
    ],
)
def test_the_kustomization_chooses_the_samples_and_their_namespaces(tmp_path, listing, expected):
    write_files(tmp_path, FILES | {LISTING: listing})
    assert placed(Project(tmp_path).placed_samples()) == expected
    assert placed(Project(tmp_path).samples()) == sorted((name, None) for name, _ in expected)


def test_named_files_take_the_place_of_the_projects(tmp_path):
    write_files(tmp_path, FILES | {LISTING: "namespace: demo\nresources: [a.yaml]"})
    project = Project(tmp_path)
    project.chosen_samples = ["examples/e.yaml"]
    assert placed(project.read_again().placed_samples()) == [("e", "lab")]


def test_what_is_missing_or_left_out_is_named(tmp_path):
    write_files(tmp_path, FILES | {LISTING: "resources: [a.yaml, gone.yaml]"})
    assert Project(tmp_path).sample_warnings() == [
        f"{LISTING} lists gone.yaml, which is not there; add it, or remove the entry",
        f"{LISTING} leaves out b.yaml and 1 more; list a sample to have it used",
    ]


@pytest.mark.parametrize(
    ("listing", "message"), [("resources: a.yaml", "must be a list"), ("resources: [.]", "leads back to it")]
)
def test_a_wrong_kustomization_is_refused(tmp_path, listing, message):
    write_files(tmp_path, FILES | {LISTING: listing})
    with pytest.raises(UserError, match=message):
        Project(tmp_path).samples()


def test_samples_stay_together_and_lose_their_namespaces_on_a_cluster_that_others_use(tmp_path):
    kind = Kind("App")
    files = {
        "config/samples/app.yaml": kind.new("app", namespace="shop"),
        "config/samples/settings.yaml": config_map("settings"),
        LISTING: {"resources": ["app.yaml", "settings.yaml"]},
        "run.yml": [],
    }
    write_project(tmp_path, [kind.watch(playbook="run.yml")], files, [kind])
    suite = load_suite(Project(tmp_path))

    [group] = suite.sample_groups.values()
    assert placed([*group.checked, *group.supporting]) == [("app", "shop"), ("settings", "shop")]
    assert "shop" in suite.namespaces
    assert suite.with_suffix("x").namespaces == ("samples-1-x",)
