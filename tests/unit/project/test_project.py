"""A project is found in any layout, read once, and changed as a whole or not at all."""

import pytest

from helpers import Kind, config_map, write_files
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import manifests
from watchkeeper.project.layout import KUSTOMIZE, PLAIN
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError

CRD = Kind().crd()
DEPLOYMENT = manifests.deployment("shop", "shop", image="shop:1", all_namespaces=True)


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


@pytest.mark.parametrize(
    "path", ["deploy/crds/a.yaml", "config/crd/bases/a.yml", "crds/a.yaml", "deploy/a.yaml"]
)
def test_a_crd_is_found_in_each_layout(tmp_path, path):
    assert Project(write_files(tmp_path, {path: dump(CRD)})).crds() == [CRD]


def test_a_template_beside_the_crds_is_not_parsed(tmp_path):
    write_files(tmp_path, {"deploy/crd.yaml": CRD, "deploy/operator.yaml": "image: {{ image }}"})
    assert Project(tmp_path).crds() == [CRD]


def test_a_link_that_leads_nowhere_is_an_error(tmp_path):
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds/a.yaml").symlink_to("gone.yaml")
    with pytest.raises(UserError, match=r"cannot read .*crds/a\.yaml: No such file"):
        Project(tmp_path).crds()


@pytest.mark.parametrize("layout", [PLAIN, KUSTOMIZE], ids=["deploy", "config"])
def test_the_deployment_gives_the_layout_and_the_name(tmp_path, layout):
    project = Project.scaffolded(write_files(tmp_path, {"watches.yaml": "", layout.deployment: DEPLOYMENT}))
    assert (project.layout, project.name) == (layout, "shop")


def test_a_folder_with_no_deployment_can_be_read_but_not_edited(tmp_path):
    write_files(tmp_path, {"watches.yaml": "", "config/samples/a.yaml": config_map("a")})
    assert names(Project(tmp_path).samples()) == ["a"]
    with pytest.raises(UserError, match="is not an operator project"):
        Project.scaffolded(tmp_path)


def test_the_nearest_watches_file_marks_the_project(tmp_path):
    write_files(tmp_path, {"watches.yaml": "", "inner/watches.yaml": ""})
    assert Project.above(tmp_path / "inner/tests/test_a.py").root == tmp_path / "inner"


def test_no_file_is_read_twice(tmp_path):
    files = {
        "watches.yaml": "",
        "deploy/crds/a.yaml": dump(CRD, config_map("a")),
        PLAIN.deployment: DEPLOYMENT,
    }
    project = Project(write_files(tmp_path, files))
    project.crds(), project.watches()
    write_files(tmp_path, dict.fromkeys(files, "{ not YAML"))

    assert project.watches() == ()
    assert names(project.samples()) == ["a"]
    assert names(project.manifests()) == names([CRD, DEPLOYMENT])
    assert project.name == "shop"


def test_a_caller_may_change_what_it_was_given(tmp_path):
    project = Project(write_files(tmp_path, {PLAIN.deployment: DEPLOYMENT}))
    project.manifests()[0]["metadata"]["name"] = "changed"
    assert project.manifests() == [DEPLOYMENT]


def test_pending_changes_are_seen(tmp_path):
    project = Project(write_files(tmp_path, {f"config/samples/{n}.yaml": config_map(n) for n in "ab"}))
    assert names(project.samples()) == ["a", "b"]

    project.files.remove("config/samples/a.yaml")
    project.files.write("config/samples/b.yaml", dump(config_map("edited")))
    project.files.create("config/samples/c.yaml", dump(config_map("c")))

    assert names(project.samples()) == ["edited", "c"]
    assert names(Project(tmp_path).samples()) == ["a", "b"]


def test_watches_are_loaded_again_after_a_save(tmp_path):
    project = Project(write_files(tmp_path, {"watches.yaml": "", "playbook.yml": ""}))
    assert project.watches() == ()
    with project.changing():
        entry = {"group": "example.com", "version": "v1", "kind": "Shop", "playbook": "playbook.yml"}
        project.files.write("watches.yaml", dump([entry]))
    assert [watch.gvk.kind for watch in project.watches()] == ["Shop"]


def test_a_failure_takes_back_what_was_saved(tmp_path):
    write_files(tmp_path, {"edited": "old", "removed": "old"})
    with pytest.raises(UserError, match="stop"), Project(tmp_path).changing() as project:
        project.files.write("edited", "new")
        project.files.remove("removed")
        project.files.create("folder/created", "new")
        project.files.save()
        assert (tmp_path / "edited").read_text() == "new"
        raise UserError("stop")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"edited": "old", "removed": "old"}


def test_a_saved_change_can_be_changed_back(tmp_path):
    with Project(write_files(tmp_path, {"file": "old"})).changing() as project:
        project.files.write("file", "new")
        project.files.save()
        project.files.write("file", "old")
    assert ((tmp_path / "file").read_text(), project.files.changed) == ("old", {})
