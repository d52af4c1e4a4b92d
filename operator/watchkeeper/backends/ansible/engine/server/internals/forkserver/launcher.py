"""The fast launch: the server has Ansible loaded, and each run's process enters ansible-playbook's main."""

import atexit
import contextlib
import gc
import importlib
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
from ansible.utils.collection_loader._collection_config import AnsibleCollectionConfig
from ansible.utils.display import Display

from ....wire import Profile
from ... import pages
from ...configuration import Prepared
from ...fast import Unsupported
from ..registry import PATCHES, mismatches
from . import imports, kubernetes_client, preload, warm_up
from .events import STREAM

# Garbage collection touches every object. At this threshold only long runs pay for it.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


class FastLauncher:
    def __init__(self, profile: Profile, example: Prepared) -> None:
        loader.init_plugin_loader()
        if profile.playbook_collections:
            AnsibleCollectionConfig.playbook_paths = [str(profile.playbook_collections.parent)]
        self.left_out = mismatches(PATCHES.values())
        if vital := [text for name, text in self.left_out.items() if PATCHES[name].section == "forkserver"]:
            raise Unsupported("; ".join(vital))
        with _loading():
            # Parsing its routing table leaves much free memory behind, which the later imports use.
            importlib.import_module("ansible_collections.ansible.builtin")
            for name in sorted(PATCHES, key=lambda name: name != "late-imports"):  # Others import the client.
                if name not in self.left_out and name != "dry-run":
                    PATCHES[name].apply()
            warm_up.load_plugins()
            warm_up.play(example.config.inventory)
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)

    def launch(self, run: Prepared, events: socket.socket, requests: int) -> int:
        atexit._clear()
        os.dup2(1, 2)  # Output that bypasses Python would not be masked, so it goes to /dev/null.
        sys.stdout = sys.stderr = STREAM
        STREAM.connect(events, run.max_event_data, run.launch.login)
        preload.descriptor = requests
        _adopt_settings(run)
        if run.launch.dry_run:
            PATCHES["dry-run"].apply()
        code = 0
        try:
            pages.in_one_stack_block(lambda: playbook.main(run.config.command))
        except SystemExit as ending:
            code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        STREAM.finish()
        atexit._run_exitfuncs()
        imports.request_new()
        return int(code)

    def preload(self, requests: bytes) -> None:
        with _loading():
            preload.handle(requests)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Discard what is printed while the server loads something, and prepare its memory to be shared."""
    count = len(sys.modules)
    with (
        contextlib.redirect_stdout(STREAM),
        contextlib.redirect_stderr(STREAM),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
    STREAM.discard()
    display = Display()
    display._warns.clear()  # Ansible shows each warning once, and nobody has seen these.
    display._deprecations.clear()
    if len(sys.modules) != count:
        imports.mark()
        gc.collect()
        gc.freeze()  # Keeps the collector from making each run copy the pages that it shares.
        pages.fill_gaps()


def _adopt_settings(run: Prepared) -> None:
    os.environ.update({name: text for name, text in run.config.env.items() if os.environ.get(name) != text})
    os.chdir(run.config.cwd)
    sys.argv = run.config.command
    constants.DEFAULT_ROLES_PATH = constants.config.get_config_value("DEFAULT_ROLES_PATH")
    constants.DEFAULT_LOCAL_TMP = tempfile.mkdtemp(prefix="ansible-local-", dir=run.scratch)
    kubernetes_client.adopt_environment()
    identifiers.random_int = secrets.token_hex(4)  # Drawn at import, for the ids of plays and tasks.
