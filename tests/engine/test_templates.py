"""Template files render right, and a failure in one names its line."""

import shutil

import pytest

from engines import Launch, SyncEngine, installed, show, write_kubeconfig, write_playbook
from helpers import write_files
from watchkeeper.backends.ansible.output.report import Reporter

ENGINES = ["fast", pytest.param("stock", marks=pytest.mark.slow)]
BODY = "a: {{ absent | default(1) }}\n{% if absent is defined %}b: 2{% endif %}\nc: {{ absent }}\nd: 4\n"
TEMPLATES = {
    "templates/body.j2": BODY,
    "templates/headed.j2": f"#jinja2: trim_blocks: False\n{BODY}",
    "templates/outer.j2": "x: 1\n{% include 'body.j2' %}\n",
    "templates/attribute.j2": "x: 1\ny: {{ {'a': 1}.absent.deeper | upper }}\n",
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("task", "place"),
    [
        ({"kubernetes.core.k8s": {"template": "body.j2"}}, "body.j2:3"),
        ({"template": {"src": "body.j2", "dest": "/dev/null"}}, "body.j2:3"),
        (show("lookup('template', 'headed.j2') | from_yaml"), "headed.j2:4"),
        (show("lookup('ansible.builtin.template', 'outer.j2')"), "body.j2:3"),
        (show("lookup('template', item)") | {"loop": ["attribute.j2"]}, "attribute.j2:2"),
    ],
)
def test_an_undefined_variable_is_reported_with_its_line(request, tmp_path, engine, task, place):
    runner, reporter = request.getfixturevalue(engine), Reporter()
    launch = Launch(playbook=write_playbook(write_files(tmp_path, TEMPLATES), task), folder=tmp_path)
    failure = reporter.finish(runner.loop.run(runner.engine.run(launch, reporter.take))).failure
    assert f"{tmp_path}/templates/{place}: " in failure
    assert "absent" in failure


@pytest.mark.parametrize("engine", ENGINES)
def test_kubernetes_core_before_5_3_renders_its_template(engine, sandbox, cluster, tmp_path):
    """Later releases keep the old code, for an Ansible that has no `trust_as_template`."""
    old = tmp_path / "old/ansible_collections/kubernetes/core"
    shutil.copytree(
        installed("ansible_collections.kubernetes.core"), old, ignore=shutil.ignore_patterns("tests", "docs")
    )
    for action in (old / "plugins/action").glob("*.py"):
        action.write_text(action.read_text().replace("import trust_as_template", "import no_such_name"))
    head = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: %s, namespace: {cluster.namespace}}}\n"
    write_files(
        tmp_path / "templates",
        {
            "usual.j2": head % "usual" + "data: {size: '{{ size }}', text: '{{ text }}'}",
            "other.j2": head % "other" + "data: {size: '<< size >>', text: '{{ 6 * 7 }}'}",
        },
    )
    other = {"path": "other.j2", "variable_start_string": "<<", "variable_end_string": ">>"}
    playbook = write_playbook(tmp_path, {"kubernetes.core.k8s": {"template": [other, "usual.j2"]}})
    with SyncEngine(engine, tmp_path, {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "old")}) as runner:
        env = write_kubeconfig(tmp_path / "kubeconfig", sandbox)
        played = runner.play(playbook, env=env, unsafe_vars={"size": 3, "text": "{{ 6 * 7 }}"})
    assert played.code == 0, played.events[-2]["stdout"]
    for name in ("usual", "other"):
        assert cluster.get("ConfigMap", name)["data"] == {"size": "3", "text": "{{ 6 * 7 }}"}
