"""The command line and environment of a run, which ansible-runner works out for both engines."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible_runner import RunnerConfig

from ..ansible_cfg import configured_paths
from ..launch import Launch
from ..wire import Profile
from . import findings
from .long_events import MAX_DATA
from .variables import serialize


@dataclass(frozen=True)
class Prepared:
    launch: Launch
    scratch: Path  # Private, and deleted after the run.
    config: Any  # A RunnerConfig, with `command`, `env` and `cwd`.
    max_event_data: int


def settle_environment(profile: Profile, folder: Path) -> None:
    """Set what is the same for all of a server's runs."""
    if "ANSIBLE_CONFIG" in os.environ:  # Runs have another working directory.
        os.environ["ANSIBLE_CONFIG"] = str(Path(os.environ["ANSIBLE_CONFIG"]).expanduser().absolute())
    if profile.collections:
        paths = [*map(str, profile.collections), *_configured_collections()]
        os.environ["ANSIBLE_COLLECTIONS_PATH"] = os.pathsep.join(paths)
        os.environ.pop("ANSIBLE_COLLECTIONS_PATHS", None)
    os.environ["ANSIBLE_CACHE_PLUGIN"] = "memory"  # Facts neither reach the disk nor outlive a run.
    os.environ.setdefault("ANSIBLE_NOCOLOR", "1")
    os.environ.setdefault("ANSIBLE_NOCOWS", "1")
    if not os.access(Path("~").expanduser(), os.W_OK):
        os.environ.setdefault("ANSIBLE_SSH_CONTROL_PATH_DIR", str(folder / "ssh"))
        os.environ.setdefault("ANSIBLE_PERSISTENT_CONTROL_PATH_DIR", str(folder / "persistent"))


def prepare(launch: Launch, scratch: Path) -> Prepared:
    scratch.mkdir(mode=0o700)
    variables = _write(scratch / "variables", serialize(launch.unsafe_vars, launch.extravars))
    env = {"ANSIBLE_LOCAL_TEMP": str(scratch), **launch.env}
    env[findings.FILE_VARIABLE] = str(_write(scratch / "findings", ""))
    # Past this size ansible-runner drops a whole result, with its message. We cut it instead.
    max_event_data = int(env.get("MAX_EVENT_RES") or os.environ.get("MAX_EVENT_RES") or MAX_DATA)
    env["MAX_EVENT_RES"] = str(sys.maxsize)
    for name in ("ANSIBLE_REMOTE_TEMP", "ANSIBLE_ASYNC_DIR"):
        env.setdefault(name, os.environ.get(name, str(scratch / "tmp")))
    inventory = env.get("ANSIBLE_INVENTORY", os.environ.get("ANSIBLE_INVENTORY"))
    if not inventory:
        python = shlex.quote(sys.executable)
        host = f"localhost ansible_connection=local ansible_python_interpreter={python}"
        if launch.inventory_name:  # Encoded, since Ansible would evaluate any Jinja in it.
            host += f" inventory_file={quote(launch.inventory_name)}"
        inventory = str(_write(scratch / "hosts.ini", f"{host}\n"))
    config = RunnerConfig(
        private_data_dir=str(scratch),
        project_dir=str(launch.folder.absolute()),
        artifact_dir=str(scratch),
        ident="run",
        playbook=str(launch.playbook.absolute()),
        inventory=inventory,
        roles_path=[str(path.absolute()) for path in launch.roles_path],
        verbosity=launch.verbosity,
        cmdline=shlex.join([*launch.args, "-e", f"@{variables}"]),
        envvars=env,
        fact_cache_type="memory",
        quiet=True,
        settings={"suppress_output_file": True},
    )
    config.prepare()
    config.suppress_output_file = True
    return Prepared(launch, scratch, config, max_event_data)


def _write(path: Path, text: str) -> Path:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(text.encode(errors="replace"))
    return path


def _configured_collections() -> list[str]:
    if paths := os.environ.get("ANSIBLE_COLLECTIONS_PATH") or os.environ.get("ANSIBLE_COLLECTIONS_PATHS"):
        return [str(Path(path).expanduser().absolute()) for path in paths.split(os.pathsep)]
    return configured_paths(["collections_path", "collections_paths"], "collections")
