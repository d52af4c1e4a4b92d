"""Starts the fast engine, if the installed Ansible is one that it supports."""

import os
import re
import shutil
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from ..launch import Launch
from ..wire import Profile
from .configuration import prepare

if TYPE_CHECKING:
    from .internals.forkserver.launcher import FastLauncher

# The releases that `make test-engines` covers. The bound on ansible-core in pyproject.toml matches.
OLDEST, NEWEST = (2, 18), (2, 21)


class Unsupported(Exception):
    pass


def warm_up(profile: Profile, folder: Path) -> "FastLauncher":
    version = metadata.version("ansible-core")
    if not OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST:
        tested = " to ".join(f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
        raise Unsupported(f"ansible-core {version} is outside the tested range, {tested}")
    # Turbo mode's daemon would outlive the run with the run's credentials, and would save no time.
    os.environ.pop("ENABLE_TURBO_MODE", None)
    ours, cwd = dict(os.environ), Path.cwd()
    # Ansible reads its settings as it is imported, so it must see now what ansible-runner gives a run.
    launch = Launch(playbook=folder / "none.yml", folder=folder, env={"ANSIBLE_INVENTORY": ""})
    example = prepare(launch, folder / "warm-up")
    os.environ.update(example.config.env)
    os.chdir(example.scratch)
    try:
        with warnings.catch_warnings(action="ignore"):
            from .internals.forkserver.launcher import FastLauncher

            tempfile.tempdir = str(folder)
            return FastLauncher(profile, example)
    except Unsupported:
        raise
    except (Exception, SystemExit) as error:
        raise Unsupported(f"Ansible did not load ({type(error).__name__}: {error})") from error
    finally:
        os.chdir(cwd)
        shutil.rmtree(example.scratch)
        os.environ.clear()
        os.environ.update(ours)
