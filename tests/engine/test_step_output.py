"""A role's `step_output` reaches the report whole, whatever its events show."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from engines import Launch
from helpers import write_files
from watchkeeper.backends.ansible.output.report import Reporter

DATA = {"port": 5432, "code": "007", "hosts": ["é", None, True], "text": "{{ 6 * 7 }}"}
PASSWORD, LONG = "hunter2-of-the-test", "x" * 900_000
HIDDEN = {"no_log": True}


def gives(value, **keywords):
    return {"name": "Give", "ansible.builtin.set_fact": {"step_output": value}, **keywords}


def run(runner, folder, tasks, **options):
    """Return the report, and all events as text."""
    reporter, events = Reporter(), []

    def take(event):
        events.append(event)
        reporter.take(event)

    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"import_tasks": "tasks.yml"}]}
    write_files(folder, {"play.yml": [play], "tasks.yml": tasks})
    variables = {"data": DATA, "password": PASSWORD, "long": LONG}
    launch = Launch(playbook=folder / "play.yml", folder=folder, unsafe_vars=variables, **options)
    return reporter.finish(runner.loop.run(runner.engine.run(launch, take))), json.dumps(events)


@pytest.mark.parametrize(
    ("tasks", "output", "is_secret"),
    [
        ([{"set_fact": {"other": 1}}], None, False),
        ([gives("{{ data }}")], DATA, False),
        ([{"set_fact": {"step_output": [1], "cacheable": True}}], [1], False),
        ([gives(1, **HIDDEN), gives(2), gives(3, when=False)], 2, False),
        ([gives("{{ long * 2 }}"), gives(1)], 1, False),
        ([gives("{{ item }}", loop=["a", "b", "c"], when="item != 'c'")], "b", False),
        ([gives("in a worker", environment={"A": "b"}, **HIDDEN)], "in a worker", True),
        ([{"block": [gives(1)], **HIDDEN}], 1, True),
        ([gives(1, no_log="{{ 1 > 2 }}")], 1, False),
        ([gives(1), {"watchkeeper.core.wait": {"msg": "the database"}}], 1, False),
        ("- set_fact: {step_output: {day: 2024-01-02, 1: a}}", {"day": "2024-01-02", "1": "a"}, False),
    ],
)
def test_the_output_is_the_last_value(fast, tmp_path, tasks, output, is_secret):
    report, _ = run(fast, tmp_path, tasks)
    assert (report.failure, report.output, report.output_is_secret) == (None, output, is_secret)


def test_a_hidden_and_long_output_is_whole_and_in_no_event(either, tmp_path):
    tasks = [gives({"password": "{{ password }}", "long": "{{ long }}"}, **HIDDEN)]
    report, events = run(either, tmp_path, tasks, verbosity=2)
    assert (report.output, report.output_is_secret) == ({"password": PASSWORD, "long": LONG}, True)
    assert PASSWORD not in events + repr(report)


def test_a_value_from_the_vault_is_decrypted(fast, tmp_path):
    encrypted = VaultLib().encrypt(PASSWORD, VaultSecret(b"key")).decode()
    write_files(tmp_path, {"key": "key"})
    tasks = f"- set_fact: {{step_output: {{a: !vault {json.dumps(encrypted)}}}}}"
    report, _ = run(fast, tmp_path, tasks, args=[f"--vault-password-file={tmp_path / 'key'}"])
    assert report.output == {"a": PASSWORD}


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ([gives(1), gives("{{ long * 2 }}", **HIDDEN)], "1,800,002 bytes of JSON, over the limit of 1 MiB"),
        ("- {name: Give, set_fact: {step_output: [.nan]}}", "a value that JSON cannot hold"),
    ],
)
def test_an_output_that_cannot_be_passed_on_is_reported(fast, tmp_path, tasks, words):
    report, _ = run(fast, tmp_path, tasks)
    assert report.output_error.startswith(f'Task "Give" set step_output to {words}')
    assert report.output is None
