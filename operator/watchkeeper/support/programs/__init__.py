"""Finds programs such as helm: in KUBEBUILDER_ASSETS, on PATH, or else fetched from conda-forge."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from watchkeeper.support import caching
from watchkeeper.support.errors import UserError

_PROBE_SECONDS = 30


class Program(NamedTuple):
    package: str
    versions: str
    version_arguments: tuple[str, ...] = ("--version",)
    major: int | None = None  # This major version is fetched, unless another is asked for.


# This matches the base image, build/Dockerfile. Helm 3 and 4 render some charts differently.
HELM_MAJOR = 3
_SERVER = Program("kubernetes-server", ">=1.30,<2")
PROGRAMS = {
    "etcd": Program("etcd", ">=3.4.16,<4"),
    "helm": Program("kubernetes-helm", ">=3.13,<5", ("version", "--short"), HELM_MAJOR),
    "kubectl": Program("kubernetes-client", ">=1.30,<2", ("version", "--client")),
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kube-proxy": _SERVER,
    "kubelet": _SERVER,
}


@functools.cache
def find(name: str, *, major: int | None = None) -> Path:
    """Return a working `name`, of that major version if one is asked for. It blocks, and may download."""
    program = PROGRAMS[name]
    for candidate in _installed(name):
        found = _major_version(candidate, program)
        if found is not None and major in (None, found):
            return candidate
    major = major or program.major
    prefix = cache_folder() / "programs" / (f"{program.package}-{major}" if major else program.package)
    path = prefix / "bin" / name
    if not _is_fetched(prefix, path):
        spec = f"{program.package} {f'{major}.*' if major else program.versions}"
        _fetch(f"{name} {major}" if major else name, spec, prefix, path)
    return path


def run(*command: str | Path, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """Run a program to its end with no input, and keep what it prints."""
    return subprocess.run(
        command, input="", capture_output=True, text=True, errors="replace", timeout=timeout
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("WATCHKEEPER_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "watchkeeper"


def _installed(name: str) -> Iterator[Path]:
    for folder in [os.environ.get("KUBEBUILDER_ASSETS"), *os.get_exec_path()]:
        if folder and (found := shutil.which(name, path=folder)):
            yield Path(found).absolute()


def _major_version(path: Path, program: Program) -> int | None:
    """Ask the program for its version. None means that it is a shim with nothing usable behind it."""
    try:
        answer = run(path, *program.version_arguments, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    # gcloud's kubectl is a dispatcher, which asks the cluster which other kubectl to run.
    if answer.returncode or "-dispatcher" in answer.stdout:
        return None
    version = re.search(r"(\d+)\.\d+", answer.stdout)
    return int(version[1]) if version else None


def _is_fetched(prefix: Path, path: Path) -> bool:
    return caching.is_complete(prefix) and path.exists()


def _fetch(label: str, spec: str, prefix: Path, path: Path) -> None:
    by_hand = f"put {label} on PATH or in the folder that KUBEBUILDER_ASSETS names"
    if importlib.util.find_spec("rattler") is None:
        raise UserError(
            f"no working {label} was found; run `pip install 'watchkeeper[sandbox]'` "
            f"to have it fetched from conda-forge, or {by_hand}"
        )

    def fetch(lock: int) -> None:
        print(f"Fetching {label} from conda-forge into {prefix}", file=sys.stderr, flush=True)
        # In a process of its own, because rattler's 100 MB would stay with us for good.
        command = [sys.executable, "-P", "-m", "watchkeeper.support.programs.fetch", spec, str(prefix)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, pass_fds=[lock])
        if done.returncode or not path.exists():
            cause = done.stdout.strip() or f"{spec} did not bring it"
            raise UserError(
                f"cannot fetch {label} from conda-forge: {cause}\nCheck your network, or {by_hand}"
            )

    try:
        caching.made_once(prefix, fetch, lambda _: _is_fetched(prefix, path))
    except OSError as error:
        raise UserError(
            f"cannot keep {label} in {prefix}: {error.strerror}; "
            f"set WATCHKEEPER_CACHE_DIR to a writable folder, or {by_hand}"
        ) from error
