"""Running playbooks on an engine from a test."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.engine import Launch, create_engine
from watchkeeper.backends.ansible.engine.wire import RESULT_EVENTS
from watchkeeper.backends.ansible.search_paths import engine_environment

COLLECTIONS = REPOSITORY / "operator/watchkeeper/backends/ansible/collections"
# Without Python's cache of compiled code, each stock task costs three times as much.
ENV = {"PYTHONDONTWRITEBYTECODE": ""}
ENV["ANSIBLE_LOOKUP_PLUGINS"] = engine_environment(None)["ANSIBLE_LOOKUP_PLUGINS"]


@dataclass
class Played:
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


class Player:
    """An engine on an event loop of its own, so that tests can share it."""

    def __init__(self, name, folder, env=None):
        self.engine = create_engine(name, env=ENV | (env or {}), collections=[COLLECTIONS])
        self.folder = folder
        self.loop = asyncio.Runner()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.loop:
            self.loop.run(self.engine.close())

    def play(self, playbook, on_event=None, **options):
        return self.loop.run(self.playing(playbook, on_event, **options))

    async def playing(self, playbook, on_event=None, **options):
        events = []

        def record(event):
            events.append(event)
            if on_event:
                on_event(event)

        ended = await self.engine.run(Launch(playbook=playbook, folder=self.folder, **options), record)
        return Played(ended.code, ended.output, events)

    @property
    def supervisor(self):
        self.loop.run(self.engine.start())
        return psutil.Process(self.engine._servers[self.engine._profile]._process.pid)


def write_playbook(folder, *tasks, **keywords):
    play = {"hosts": "localhost", "gather_facts": False, "tasks": list(tasks), **keywords}
    return write_files(folder, {"play.yml": [play]}) / "play.yml"


def show(expression):
    return {"debug": {"msg": f"{{{{ {expression} }}}}"}}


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
