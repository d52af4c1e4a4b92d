import pytest

from watchkeeper.proxy.ledger import Entry
from watchkeeper.tools.scenarios.harness import doer


@pytest.mark.parametrize(
    ("step", "task", "name"),
    [
        ("", "", ""),
        ("", "Make it", "task 'Make it'"),
        ("server", "", "step 'server'"),
        ("account", "Make it", "task 'Make it' of the step 'account'"),
    ],
)
def test_a_failure_names_the_task_and_the_step(step, task, name):
    assert doer(Entry(step=step, task=task)) == name
