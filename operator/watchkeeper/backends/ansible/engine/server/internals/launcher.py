"""The fast launch: the server has Ansible loaded, and each run's process enters ansible-playbook's main."""

import atexit
import contextlib
import gc
import os
import secrets
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator

from ansible import constants
from ansible.cli import playbook
from ansible.plugins import loader
from ansible.utils import vars as identifiers
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.display import Display

from ...wire import Profile
from ..configuration import Prepared
from . import (
    completeness,
    files,
    imports,
    kubernetes_client,
    lessons,
    modules,
    old_k8s_template,
    plan,
    plugins,
    rehearsal,
    shortcuts,
    tasks,
    template_lines,
    templates,
    warm_up,
)
from .events import STREAM

# Looking for cycles touches every object. A short run ends before it is due; a long one stays bounded.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


class FastLauncher:
    def __init__(self, profile: Profile, example: Prepared) -> None:
        kubernetes_client.install()
        loader.init_plugin_loader()
        sys.modules["ansible.cli"].init_plugin_loader = lambda _paths: None  # type: ignore[attr-defined]
        if profile.playbook_collections:
            AnsibleCollectionConfig.playbook_paths = [str(profile.playbook_collections.parent)]
        with _loading():
            STREAM.attach_to_callback()
            for part in (plugins, files, templates, shortcuts, modules, tasks):
                part.install()
            for part in (completeness, template_lines, old_k8s_template):  # The stock engine has these too.
                part.install()
            warm_up.load_plugins()
            rehearsal.rehearse(example.config.inventory)
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)

    def launch(self, run: Prepared, events: socket.socket, notes: int) -> int:
        atexit._clear()
        os.dup2(1, 2)  # What bypasses Python, and so the masking of secrets, goes nowhere.
        sys.stdout = sys.stderr = STREAM
        STREAM.connect(events, run.max_event_data)
        lessons.take_notes_in(notes)
        _adopt_settings(run)
        if run.launch.plan:
            plan.install()
        code = 0
        try:
            playbook.main(run.config.command)
        except SystemExit as ending:
            code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        STREAM.finish()
        atexit._run_exitfuncs()
        imports.note_new()
        return int(code)

    def learn(self, notes: bytes) -> None:
        with _loading():
            lessons.learn(notes)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """For all that the server loads: in silence, and ready to be shared."""
    count = len(sys.modules)
    with (
        contextlib.redirect_stdout(STREAM),
        contextlib.redirect_stderr(STREAM),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
    STREAM.discard()
    display = Display()
    display._warns.clear()  # What was not shown must not count as said.
    display._deprecations.clear()
    if len(sys.modules) != count:
        imports.mark()
        plugins.mark()
        kubernetes_client.tune()
        gc.collect()
        gc.freeze()  # Keeps the collector from making each run copy the pages that it shares.


def _adopt_settings(run: Prepared) -> None:
    os.environ.update({name: text for name, text in run.config.env.items() if os.environ.get(name) != text})
    os.chdir(run.config.cwd)
    sys.argv = run.config.command
    constants.DEFAULT_ROLES_PATH = constants.config.get_config_value("DEFAULT_ROLES_PATH")
    constants.DEFAULT_LOCAL_TMP = tempfile.mkdtemp(prefix="ansible-local-", dir=run.scratch)
    kubernetes_client.adopt_environment()
    identifiers.random_int = secrets.token_hex(4)  # Drawn at import, for the ids of plays and tasks.
