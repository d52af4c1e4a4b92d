"""What a launch and the environment can set, and which versions get the fast engine."""

import ast
import json
import tomllib
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from engines import ENGINE, SyncEngine, installed, show, write_playbook
from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.engine.server.fast import NEWEST, OLDEST

JINJA = "{{ 6 * 7 }}"
ORDINARY = {
    "text": [
        JINJA,
        "{% if %}",
        "#jinja2:x",
        "1",
        "true",
        "null",
        "",
        "1e3",
        "2024-01-02",
        "[1]",
        "é😀\n\x00\x85",
    ],
    "numbers": [2**53 + 1, 1e20, -0.5, True, None],
    "keys": {"": 1, "a b": 2, "1st": 3, "on": 4, "k" * 2000: 5},
    "deep": json.loads('{"a":' * 60 + json.dumps(JINJA) + "}" * 60),
}
MAGIC = {"__ansible_vault": "x", "__ansible_unsafe": 1, "__ansible_type": "y", JINJA: JINJA}


@pytest.mark.parametrize("data", [ORDINARY, ORDINARY | {"magic": MAGIC}], ids=["json", "yaml"])
def test_unsafe_variables_arrive_as_they_are(either, tmp_path, data):
    tasks = [show("data.text[0]"), show("large | length | string ~ '!'"), show("trusted ~ '!'"), show("data")]
    unsafe = {"data": data, "large": "x" * 900_000, "trusted": "loses"}
    played = either.play(write_playbook(tmp_path, *tasks), unsafe_vars=unsafe, extravars={"trusted": JINJA})
    assert played.messages == [JINJA, "900000!", "42!", data]


def test_the_default_inventory_can_go_by_another_name(fast, tmp_path):
    played = fast.play(
        write_playbook(tmp_path, show("inventory_file")), inventory_name="/a/{{ 6 * 7 }}/hosts"
    )
    assert played.messages == ["/a/%7B%7B%206%20%2A%207%20%7D%7D/hosts"]
    assert not [event for event in played.events if event["event"] == "warning"]


def test_a_run_may_have_its_own_configuration_and_inventory(fast, tmp_path):
    files = {
        "ansible.cfg": "[defaults]\nhash_behaviour = merge\n",
        "hosts": "here ansible_connection=local\n",
    }
    write_files(tmp_path, files)
    playbook = write_playbook(
        tmp_path, show("[inventory_hostname, merged]"), hosts="all", vars={"merged": {"a": 1}}
    )
    given = {"extravars": {"merged": {"b": 2}}}
    env = {"ANSIBLE_CONFIG": str(tmp_path), "ANSIBLE_INVENTORY": str(tmp_path / "hosts")}
    own = fast.play(playbook, env=env, **given)
    assert own.messages == [["here", {"a": 1, "b": 2}]]
    assert fast.play(playbook, **given).messages == [["localhost", {"b": 2}]]


def test_relative_paths_start_from_the_operators_folder(run_folder, tmp_path, monkeypatch):
    write_playbook(write_files(tmp_path, {"hosts": "here ansible_connection=local"}), show(1), hosts="here")
    monkeypatch.chdir(tmp_path)
    with SyncEngine("fast", run_folder, {"ANSIBLE_INVENTORY": "hosts"}) as runner:
        assert len(runner.play(Path("play.yml")).messages) == 1


def test_the_whole_warm_up_playbook_takes_the_fast_path(fast):
    played = fast.play(ENGINE / "server/internals/forkserver/warm_up.yml")
    assert played.code == 0
    assert {result["engine_path"] for result in played.results} == {"fast"}


def collection(name, module):
    folder = f"ansible_collections/{name.replace('.', '/')}"
    source = (
        "from ansible.module_utils.basic import AnsibleModule\nAnsibleModule({}, True).exit_json(own=True)"
    )
    return {f"{folder}/plugins/modules/{module}.py": source}


@pytest.mark.parametrize("place", ["configured", "collections"])
def test_the_users_collections_win_except_over_ours(run_folder, tmp_path, place):
    write_files(tmp_path / place, collection("kubernetes.core", "k8s"))
    utils = "ansible_collections/kubernetes/core/plugins/module_utils"  # The fast engine checks these.
    (tmp_path / place / utils).symlink_to(
        installed("ansible_collections.kubernetes.core") / "plugins/module_utils"
    )
    write_files(tmp_path / "configured", collection("operator_sdk.util", "requeue_after"))
    write_files(tmp_path, {"ansible.cfg": "[defaults]\ncollections_path = ./configured\n"})
    tasks = [{"kubernetes.core.k8s": {}}, {"operator_sdk.util.requeue_after": {"time": "1m"}}]
    with SyncEngine("fast", run_folder, {"ANSIBLE_CONFIG": str(tmp_path / "ansible.cfg")}) as runner:
        played = runner.play(write_playbook(tmp_path, *tasks))
    assert played.code == 0
    assert [result["res"].get("own") for result in played.results] == [True, None]
    assert {result["engine_path"] for result in played.results} == {"fast"}


def test_an_untested_ansible_gets_the_stock_engine_and_one_warning(run_folder, tmp_path):
    write_files(tmp_path, {"ansible_core-2.99.0.dist-info/METADATA": "Name: ansible-core\nVersion: 2.99.0\n"})
    with SyncEngine("fast", run_folder, {"PYTHONPATH": str(tmp_path)}) as runner, capture_logs() as logs:
        runner.loop.run(runner.engine.start())
        played = runner.play(write_playbook(tmp_path, show(1)))
    assert [result["engine_path"] for result in played.results] == ["slow"]
    assert len(logs) == 1
    assert "ansible-core 2.99.0 is outside the tested range" in logs[0]["event"]


def test_the_dependency_is_bounded_to_the_tested_range():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert f"ansible-core>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}" in project["dependencies"]


def test_only_one_package_imports_ansible():
    importers = {
        path.parent
        for path in ENGINE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        if (getattr(node, "module", None) or node.names[0].name).split(".")[0] == "ansible"
    }
    internals = ENGINE / "server/internals"
    assert importers == {internals / name for name in ("", "forkserver", "hooks", "speedups")}
