from engines import show, write_kubeconfig, write_playbook
from helpers import config_map, write_files


def test_a_plan_skips_what_could_do_harm_and_never_waits(either, sandbox, cluster, tmp_path):
    env, trace = write_kubeconfig(tmp_path / "kubeconfig", sandbox), tmp_path / "trace"
    module = f"from ansible.module_utils import basic\nopen({str(trace)!r}, 'w')"
    write_files(
        tmp_path,
        {
            "library/stat.py": module,
            "action_plugins/own.py": f"""
        from ansible.plugins.action import ActionBase
        class ActionModule(ActionBase):
            def run(self, **_): open({str(trace)!r}, 'w')
    """,
        },
    )
    write = {"definition": config_map("elsewhere", namespace=cluster.namespace)}
    skipped = [
        {"command": f"touch {trace}", "register": "touched", "until": "false", "delay": 600},
        {"shell": f"touch {trace}", "loop": [1, 2], "loop_control": {"pause": 600}, "no_log": True},
        {"command": f"touch {trace}", "async": 600, "poll": 0},
        {"copy": {"dest": str(trace), "content": ""}},
        {"stat": {}},
        {"own": {}},
        {"k8s": write | {"kubeconfig": env["KUBECONFIG"]}},
        {"k8s": write, "environment": {"K8S_AUTH_CONTEXT": "run"}},
        {"kubernetes.core.k8s_exec": {"pod": "a", "namespace": "a", "command": "a"}},
    ]
    never = {"wait": True, "wait_timeout": 600, "wait_condition": {"type": "Never"}}
    kept = [
        {"pause": {"minutes": 10}},
        {"k8s": {"definition": config_map("planned", namespace=cluster.namespace), **never}},
        show("touched.stdout") | {"until": "false", "delay": 600},
        {"command": "echo", "when": False},
    ]
    played = either.play(write_playbook(tmp_path, *skipped, *kept), env=env, dry_run=True)
    assert played.messages == [""]
    marks = [result.get("res", {}).get("plan_skipped", False) for result in played.results]
    assert marks == [True] * len(skipped) + [False] * len(kept)
    assert not trace.exists()
    assert cluster.find("ConfigMap", "planned")  # The proxy makes it a dry run.
    assert not cluster.find("ConfigMap", "elsewhere")
