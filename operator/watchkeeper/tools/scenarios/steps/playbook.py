"""Runs a scenario's playbook. It is a plain ansible-playbook, so that its writes are not the operator's."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from watchkeeper.backends.provider import BackendSettings
from watchkeeper.kube.objects import Obj
from watchkeeper.support.durations import format_duration
from watchkeeper.support.scratch import ScratchFolder
from watchkeeper.tools.scenarios.failures import Failure
from watchkeeper.tools.scenarios.model import Playbook

_LAST_LINES = 40
_RECAP = re.compile(r"^\S+ +: ok=[1-9]", re.MULTILINE)
_OUTPUT = {
    "ANSIBLE_STDOUT_CALLBACK": "default",
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_DISPLAY_OK_HOSTS": "false",
    "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
    "PYTHONUNBUFFERED": "1",
}


async def run_playbook(
    step: Playbook, variables: Obj, kubeconfig: Path, settings: BackendSettings, timeout: float
) -> None:
    """Raises Failure."""
    paths = {
        "KUBECONFIG": str(kubeconfig),
        "K8S_AUTH_KUBECONFIG": str(kubeconfig),
        "ANSIBLE_ROLES_PATH": settings.ansible_roles_path,
        "ANSIBLE_COLLECTIONS_PATH": settings.ansible_collections_path,
    }
    with ScratchFolder() as folder, (folder / "output").open("w+", errors="replace") as output:
        inventory, playbook = _write_inputs(step, variables, folder)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "ansible", "playbook", "--inventory", inventory, playbook),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | _OUTPUT | {name: path for name, path in paths.items() if path},
            start_new_session=True,
        )
        try:
            code = await asyncio.wait_for(process.wait(), timeout)
        except TimeoutError:
            code = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # Ansible passes this on to its workers.
            await process.wait()
        output.seek(0)
        text = output.read()
    if code == 0 and _RECAP.search(text):
        return
    verdicts = {
        None: f"did not end within {format_duration(timeout)}",
        0: "ran no task; give it `hosts: localhost`",
    }
    last_task = text[max(text.rfind("TASK ["), 0) :].partition("PLAY RECAP")[0] if code else text
    lines = [line.rstrip("* ") for line in last_task.splitlines() if line.strip()]
    raise Failure("\n  ".join([f"The playbook {verdicts.get(code, 'failed:')}", *lines[-_LAST_LINES:]]))


def _write_inputs(step: Playbook, variables: Obj, folder: Path) -> tuple[Path, Path]:
    """The variables go into the inventory, as Molecule's do, so a play may override them."""
    inventory, wrapper = folder / "inventory.json", folder / "tasks.json"
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    inventory.write_text(json.dumps({"all": {"hosts": {"localhost": local | variables | step.vars}}}))
    if not step.is_tasks:
        return inventory, step.path
    play = {"hosts": "localhost", "gather_facts": False, "collections": ["kubernetes.core"]}
    wrapper.write_text(json.dumps([play | {"tasks": [{"import_tasks": str(step.path)}]}]))
    return inventory, wrapper
