"""Nothing passes from one run to the next, though all are forks of one server."""

import pytest

from engines import show, write_kubeconfig, write_playbook
from helpers import write_files

WARM = 3  # Runs after which the server has preloaded all that it will.


def test_facts_variables_and_environment_stay_in_their_run(fast, tmp_path):
    first = write_playbook(tmp_path / "a", {"set_fact": {"fact": 1, "cacheable": True}})
    assert fast.play(first, extravars={"given": 1}, env={"MINE": "1"}, verbosity=3).code == 0
    seen = "[fact is defined, given is defined, warm_up is defined, lookup('env', 'MINE'), ansible_verbosity]"
    assert fast.play(write_playbook(tmp_path / "b", show(seen))).messages == [[False, False, False, "", 0]]


def test_random_values_differ_in_each_run(fast, tmp_path):
    plugin = "class FilterModule:\n    def filters(self): return {'draw': __import__('random').getrandbits}"
    write_files(tmp_path, {"filter_plugins/draw.py": plugin})
    draws = ["1000000000000 | random", "64 | draw", "lookup('password', '/dev/null')"]
    playbook = write_playbook(tmp_path, *map(show, draws))
    runs = [fast.play(playbook) for _ in range(WARM)]
    values = [value for played in runs for value in (*played.messages, played.results[0]["task_uuid"])]
    assert len(set(values)) == len(values)


def test_a_tasks_environment_stays_in_its_task(fast, tmp_path):
    own = {"command": "printenv MINE", "environment": {"MINE": "own"}}
    played = fast.play(write_playbook(tmp_path, own, {"shell": "echo [$MINE]"}))
    assert [(each["res"]["stdout"], each["engine_path"]) for each in played.results] == [
        ("own", "fast"),
        ("[]", "fast"),
    ]


def test_each_run_has_its_own_credentials(fast, sandbox, tmp_path):
    read = {"k8s_info": {"kind": "Namespace", "name": "default"}}
    look_up = show("lookup('k8s', kind='Namespace', resource_name='default').status.phase")
    for task in (read, look_up):
        playbook = write_playbook(tmp_path, task)
        for variable in ("KUBECONFIG", "K8S_AUTH_KUBECONFIG"):
            for user in ("admin", "guest"):
                path = write_kubeconfig(tmp_path / "kubeconfig", sandbox, user)[variable]
                played = fast.play(playbook, env={variable: path})
                assert ("forbidden" in str(played.results).lower()) == (user == "guest")
                assert ("Active" in str(played.results)) == (user == "admin")


def test_edits_take_effect_at_the_next_run(fast, tmp_path):
    def role(word, pass_context):
        return {
            "tasks/main.yml": [
                {"echo": {}, "register": "echoed"},
                show(f"['{word}', preset, lookup('template', 'a.j2'), echoed.word]"),
                show("preset | mark"),
            ],
            "defaults/main.yml": {"preset": word},
            "templates/a.j2": f"{{{{ '{word}' }}}}",
            "library/echo.py": f"""
                from ansible.module_utils.basic import AnsibleModule
                AnsibleModule({{}}).exit_json(word="{word}")
            """,
            "filter_plugins/mark.py": f"""
                import jinja2
                mark = {"jinja2.pass_context(lambda _, x:" if pass_context else "(lambda x:"} x + "!")
                class FilterModule:
                    def filters(self): return {{"mark": mark}}
            """,
        }

    playbook = write_playbook(tmp_path, roles=["edited"])
    for word, runs in (("old", WARM), ("new", 1)):
        write_files(tmp_path / "elsewhere/edited", role(word, pass_context=word == "new"))
        for _ in range(runs):
            assert fast.play(playbook, roles_path=[tmp_path / "elsewhere"]).messages == [
                [word] * 4,
                f"{word}!",
            ]


def test_a_files_warning_is_repeated_in_each_run(fast, tmp_path):
    write_files(tmp_path, {"twice.yml": "- debug: {msg: a, msg: b}"})
    playbook = write_playbook(tmp_path, {"import_tasks": "twice.yml"})
    for _ in range(WARM + 1):
        assert any("duplicate" in event["stdout"] for event in fast.play(playbook).events)


def test_a_roles_plugins_are_unknown_to_the_next_run(fast, tmp_path):
    plugin = "class FilterModule:\n    def filters(self): return {'shout': str.upper}"
    write_files(tmp_path, {"with/filter_plugins/shout.py": plugin})
    options = {"extravars": {"word": "a"}}
    assert fast.play(write_playbook(tmp_path / "with", show("word | shout")), **options).messages == ["A"]
    assert fast.play(write_playbook(tmp_path / "without", show("word | shout")), **options).code == 2


def test_a_plugin_named_like_a_builtin_does_not_break_later_runs(fast, tmp_path):
    loops = ({"debug": {"msg": "{{ item }}"}, f"with_{name}": [name]} for name in ("items", "list"))
    playbook = write_playbook(tmp_path, *loops)
    assert [fast.play(playbook).code for _ in range(WARM)] == [0] * WARM


@pytest.mark.parametrize("folder", ["project", "ansible_collections/project"])
def test_a_projects_lookup_wins_over_one_that_an_earlier_run_used(fast, tmp_path, folder):
    plugin = """
        from ansible.plugins.lookup import LookupBase
        class LookupModule(LookupBase):
            def run(self, terms, variables=None): return ["own"]
    """
    task = show("query('together', [1], [2])")
    plain = write_playbook(tmp_path / "plain", task)
    own = write_playbook(write_files(tmp_path / folder, {"lookup_plugins/together.py": plugin}), task)
    for _ in range(2):
        assert (fast.play(plain).messages, fast.play(own).messages) == ([[[1, 2]]], [["own"]])
