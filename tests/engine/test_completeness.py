"""A run that succeeds says whether it may have left work out, which decides whether it prunes."""

import pytest

from engines import Launch, write_playbook
from helpers import write_files
from watchkeeper.backends.ansible.output.report import Reporter

FINE = {"debug": {"msg": "fine"}}
BAD = {"name": "it", "command": "false"}
JOB = {"name": "it", "command": "true", "async": 30, "poll": 0, "register": "job"}
AWAIT = {"async_status": {"jid": "{{ job.ansible_job_id }}"}, "register": "seen", "until": "seen.finished"}
NOWHERE = {"delegate_to": "nowhere", "connection": "nowhere", "vars": {"ansible_connection": "nowhere"}}
FILES = {
    "roles/brief/tasks/main.yml": [{"name": "it", "meta": "end_role"}, FINE],
    "connection_plugins/nowhere.py": """
        from ansible.errors import AnsibleConnectionFailure
        from ansible.plugins.connection import ConnectionBase

        class Connection(ConnectionBase):
            transport = "nowhere"
            def _connect(self, *args, **kwargs):
                raise AnsibleConnectionFailure("no route")
            exec_command = put_file = fetch_file = _connect
            def close(self): pass
    """,
}


def case(name, words, *tasks, args=(), stock=False, **play):
    """Cases that Ansible's events decide are the same on both engines, so those run on one."""
    marks = [pytest.mark.slow] * (name != "end_play")
    engines = [pytest.param("fast", words, tasks, args, play, id=name)]
    return (
        engines + [pytest.param("stock", words, tasks, args, play, id=f"{name}-stock", marks=marks)] * stock
    )


CASES = [
    *case("rescue", '"it" failed', {"block": [BAD], "rescue": [FINE]}),
    *case("ignore_errors", '"it" failed', BAD | {"ignore_errors": True, "no_log": True}),
    *case(
        "item",
        'item of task "it"',
        BAD | {"command": "{{ item }}", "loop": ["false", "true"], "ignore_errors": True},
    ),
    *case(
        "include", '"it" failed', {"block": [{"name": "it", "include_tasks": "absent.yml"}], "rescue": [FINE]}
    ),
    *case("unreachable", '"it" could not reach', BAD | NOWHERE | {"ignore_unreachable": True}),
    *case("failed_when", '"it" had an error', BAD | {"failed_when": False, "no_log": True}, stock=True),
    *case(
        "failed_when-item",
        '"it" had an error',
        BAD | {"command": "{{ item }}", "loop": ["false", "true"], "failed_when": False},
    ),
    *case("failed_when-worker", '"it" had an error', BAD | {"failed_when": False, "environment": {"A": "b"}}),
    *case(
        "end_play",
        '"it" ended the run early with end_play',
        {"name": "it", "meta": "end_play"},
        FINE,
        stock=True,
    ),
    *case("end_host", "end_host", {"ansible.builtin.meta": "end_host", "when": "1 == 1"}, FINE),
    *case("end_batch", "end_batch", {"meta": "end_batch"}, FINE),
    *case("end_role", "end_role", {"include_role": {"name": "brief"}}),
    *case(
        "break_when",
        '"it" ended its loop',
        FINE | {"name": "it", "loop": [1, 2], "loop_control": {"break_when": ["item == 1"]}},
    ),
    *case("no-hosts", 'play "it" matched no host', FINE, hosts="absent"),
    *case("async", '"it" started a job', JOB, stock=True),
    *case(
        "tags",
        '"it" was left out',
        FINE | {"tags": "a"},
        FINE | {"name": "it"},
        args=["--tags=a"],
        stock=True,
    ),
    *case("skip-tags", '"it" was left out', FINE | {"name": "it", "tags": "a"}, args=["--skip-tags=a"]),
    *case("start-at", "--start-at-task", FINE, FINE | {"name": "it"}, args=["--start-at-task=it"]),
    *case("check", '"it" was skipped in check mode', BAD, args=["--check"]),
    *case("list-tasks", "no play ran", FINE, args=["--list-tasks"]),
    *case(
        "lookup",
        '"it" got nothing',
        FINE | {"name": "it", "loop": "{{ query('template', 'absent.j2', errors='ignore') }}"},
        stock=True,
    ),
]


def report_of(runner, playbook, args=()):
    reporter = Reporter()
    launch = Launch(playbook=playbook, folder=playbook.parent, args=args)
    report = reporter.finish(runner.loop.run(runner.engine.run(launch, reporter.take)))
    assert report.failure is None
    return report


@pytest.mark.parametrize(("engine", "words", "tasks", "args", "play"), CASES)
def test_work_that_is_left_out_is_named(request, tmp_path, engine, words, tasks, args, play):
    playbook = write_playbook(write_files(tmp_path, FILES), *tasks, **play | {"name": "it"})
    assert words in (report_of(request.getfixturevalue(engine), playbook, args).doubt or "")


def test_conditions_and_retries_leave_a_run_whole(either, tmp_path):
    second_time = {"shell": f"test -e {tmp_path}/once || ! touch {tmp_path}/once", "register": "tried"}
    playbook = write_playbook(
        tmp_path,
        BAD | {"when": False},
        BAD | {"tags": "never"},
        {"meta": "end_play", "when": False},
        {"meta": "flush_handlers"},
        {"block": [FINE | {"failed_when": False}], "rescue": [BAD]},
        FINE | {"loop": [1, 2], "when": "item == 2", "loop_control": {"break_when": ["item == 2"]}},
        FINE | {"loop": "{{ query('first_found', 'absent', errors='ignore') }}"},
        second_time | {"until": "tried.rc == 0", "delay": 0, "failed_when": False},
    )
    assert report_of(either, playbook, ["--skip-tags=unused"]).doubt is None


@pytest.mark.slow
def test_a_job_that_is_awaited_leaves_a_run_whole(fast, tmp_path):
    playbook = write_playbook(tmp_path, JOB, AWAIT | {"retries": 60, "delay": 1})
    assert report_of(fast, playbook).doubt is None
