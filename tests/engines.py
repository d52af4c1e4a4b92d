"""Running playbooks on an engine from a test."""

import asyncio
import importlib.util
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.engine import Engine, Launch
from watchkeeper.backends.ansible.engine.wire import RESULT_EVENTS
from watchkeeper.backends.ansible.search_paths import engine_environment

ENGINE = REPOSITORY / "operator/watchkeeper/backends/ansible/engine"
COLLECTIONS = REPOSITORY / "operator/watchkeeper/backends/ansible/collections"
# Without Python's cache of compiled code, each stock task costs three times as much.
ENV = {"PYTHONDONTWRITEBYTECODE": ""}
ENV["ANSIBLE_LOOKUP_PLUGINS"] = engine_environment(None)["ANSIBLE_LOOKUP_PLUGINS"]


@dataclass
class PlaybookResult:
    code: int
    output: str
    events: list

    @property
    def results(self):
        return [event["event_data"] for event in self.events if event["event"] in RESULT_EVENTS]

    @property
    def messages(self):
        assert self.code == 0, "\n".join(event["stdout"] for event in self.events)
        return [result["res"]["msg"] for result in self.results if result["task_action"] == "debug"]


class SyncEngine:
    """An engine on an event loop of its own, so that tests can share it."""

    def __init__(self, name, folder, env=None):
        self.engine = Engine(name, ENV | (env or {}), [COLLECTIONS])
        self.folder = folder
        self.loop = asyncio.Runner()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.loop:
            self.loop.run(self.engine.close())

    def play(self, playbook, on_event=None, **options):
        return self.loop.run(self.play_async(playbook, on_event, **options))

    async def play_async(self, playbook, on_event=None, **options):
        events = []

        def record(event):
            events.append(event)
            if on_event:
                on_event(event)

        ended = await self.engine.run(Launch(playbook=playbook, folder=self.folder, **options), record)
        return PlaybookResult(ended.code, ended.output, events)

    @property
    def warning(self):
        return self.loop.run(self._ready())

    async def _ready(self):
        return await self.engine._server(self.engine._profile).ready()

    @property
    def supervisor(self):
        self.loop.run(self.engine.start())
        return psutil.Process(self.engine._servers[self.engine._profile]._process.pid)


def installed(package):
    return Path(importlib.util.find_spec(package).submodule_search_locations[0])


def write_playbook(folder, *tasks, **keywords):
    play = {"hosts": "localhost", "gather_facts": False, "tasks": list(tasks), **keywords}
    return write_files(folder, {"play.yml": [play]}) / "play.yml"


def show(expression):
    return {"debug": {"msg": f"{{{{ {expression} }}}}"}}


def replaced_in_a_run(engine, folder):
    """By dotted name, the id of each attribute of an upstream module or class that holds our code."""
    plugin = Path(__file__).with_name("engine") / "project/inspection/replaced.py"
    write_files(folder / "inspection", {"filter_plugins/replaced.py": plugin.read_bytes()})
    playbook = write_playbook(folder / "inspection", show("engine | replaced"))
    return engine.play(playbook, extravars={"engine": str(ENGINE)}).messages[0]


def write_kubeconfig(path, sandbox, user="admin"):
    """A kubeconfig of the form that runs get."""
    cluster = {"server": sandbox.url, "certificate-authority": str(sandbox.ca_file)}
    config = {
        "current-context": "run",
        "clusters": [{"name": "run", "cluster": cluster}],
        "users": [{"name": "run", "user": {"token": sandbox.tokens[user]}}],
        "contexts": [{"name": "run", "context": {"cluster": "run", "user": "run"}}],
    }
    path.write_text(json.dumps(config))
    return {"KUBECONFIG": str(path), "K8S_AUTH_KUBECONFIG": str(path)}


def daemon_task(pid_file: Path):
    """A task that leaves a process in a session of its own, with no parent, and then never ends."""
    script = (
        "import os, time\n"
        "if os.fork() == 0:\n"
        "    os.setsid()\n"
        "    if os.fork(): os._exit(0)\n"
        f"    os.write(os.open({str(pid_file)!r}, os.O_WRONLY | os.O_CREAT), b'%d' % os.getpid())\n"
        "time.sleep(600)\n"
    )
    return {"command": {"argv": [sys.executable, "-c", script]}}
