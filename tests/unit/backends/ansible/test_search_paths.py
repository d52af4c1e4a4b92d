from pathlib import Path

from helpers import write_files
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.search_paths import engine_environment, roles_path, stand_in_for_the_image


def test_the_users_ansible_cfg_still_counts(tmp_path, monkeypatch):
    write_files(tmp_path, {"etc/ansible.cfg": "[defaults]\nlibrary = modules\nroles_path = /shared/roles\n"})
    monkeypatch.setenv("ANSIBLE_CONFIG", str(tmp_path / "etc"))
    monkeypatch.delenv("ANSIBLE_LIBRARY", raising=False)
    monkeypatch.delenv("ANSIBLE_ROLES_PATH", raising=False)

    theirs, ours = engine_environment(None)["ANSIBLE_LIBRARY"].split(":")
    assert theirs == str(tmp_path / "etc/modules")
    assert Path(ours, "k8s_status.py").is_file()
    paths = roles_path(Role(tmp_path / "elsewhere/app"))
    assert (paths[0], paths[-1]) == (tmp_path / "elsewhere", Path("/shared/roles"))


def test_relative_paths_start_from_the_operators_folder_and_flags_beat_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"hosts": "localhost"}))
    monkeypatch.setenv("ANSIBLE_INVENTORY", "hosts")
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", "from-variable")

    env = engine_environment("galaxy")
    assert env["ANSIBLE_INVENTORY"] == str(tmp_path / "hosts")
    assert env["ANSIBLE_COLLECTIONS_PATH"] == str(tmp_path / "galaxy")
    assert roles_path(Playbook(tmp_path / "site.yml"))[0] == tmp_path / "from-variable"
    assert roles_path(Playbook(tmp_path / "site.yml"), "from-flag")[0] == tmp_path / "from-flag"


def test_the_project_stands_in_for_the_image_only_outside_it():
    assert list(stand_in_for_the_image(Path("/src/shop"), {}).values()) == ["/src/shop"]
    assert stand_in_for_the_image(Path("/app"), {"KUBERNETES_SERVICE_HOST": "10.96.0.1"}) == {}
    assert stand_in_for_the_image(Path("/opt/ansible"), {}) == {}
