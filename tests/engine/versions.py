"""Runs the engine's tests on the supported releases of ansible-core that `make test` does not use."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from watchkeeper.sandbox import Sandbox

REPOSITORY = Path(__file__).parents[2]
ENVIRONMENTS = REPOSITORY / ".venv-engines"
_COLLECTIONS = ("kubernetes/core/", "community/general/")
_TEST_TOOLS = ("pip", "psutil", "pytest-asyncio", "pytest-timeout")  # fingerprints.py downloads with pip.
_NOT_NEEDED = ("ansible>", "ansible-core")
# The fallback is the same on every release, and the slow tests of hooks only repeat them on the stock engine.
_FULL = ("-m", "", "-k", "rare or not (slow and stock)", "--ignore=tests/engine/test_fallback.py")
# For a release between two that get the full set.
_SHORT = (*_FULL, "-m", "not slow", "--ignore=tests/engine/test_processes.py")


@dataclass(frozen=True)
class Combination:
    core: str
    distribution: str  # The `ansible` release from which the collections are taken.
    needs_python_3_12: bool = False
    selection: tuple[str, ...] = _FULL


COMBINATIONS = (
    Combination("2.21", "14.*", needs_python_3_12=True),
    Combination("2.20", "13.*", needs_python_3_12=True, selection=_SHORT),
    Combination("2.19", "12.*"),
    Combination("2.18", "6.7.0"),  # kubernetes.core 2.3
)


def python_3_12() -> str:
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    fetched = ENVIRONMENTS / "python/bin/python3"
    candidates = [shutil.which(f"python3.{minor}") for minor in (12, 13, 14)]
    for python in filter(None, [*candidates, *sorted(pyenv.glob("versions/3.1[2-4].*/bin/python3"))]):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return str(python)
    if not fetched.exists():
        run(sys.executable, "-m", "watchkeeper.support.programs.fetch", "python 3.12.*", fetched.parents[1])
    return str(fetched)


def run(*command: object) -> str:
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": REPOSITORY}
    return subprocess.run(list(map(str, command)), check=True, **options).stdout


def install(combination: Combination) -> Path:
    folder = ENVIRONMENTS / combination.core
    python, stamp = folder / "bin/python", folder / "installed"
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = [name for name in project["dependencies"] if not name.startswith(_NOT_NEEDED)]
    wanted += [f"ansible-core=={combination.core}.*", *_TEST_TOOLS]
    if stamp.exists() and stamp.read_text() == repr((combination.distribution, wanted)):
        return python
    uv, interpreter = find_uv_bin(), python_3_12() if combination.needs_python_3_12 else sys.executable
    run(uv, "venv", "--clear", "--python", interpreter, folder)
    run(uv, "pip", "install", "--python", python, *wanted)
    run(uv, "pip", "install", "--python", python, "--no-deps", "--editable", REPOSITORY)
    with tempfile.TemporaryDirectory() as downloads:  # Installing all of it would take a minute more.
        download = (sys.executable, "-m", "pip", "download", "--no-deps", "--python-version=3.12")
        run(*download, "--dest", downloads, f"ansible=={combination.distribution}")
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            folders = tuple(f"ansible_collections/{name}" for name in _COLLECTIONS)
            members = [name for name in wheel.namelist() if name.startswith(folders)]
            wheel.extractall(next(folder.glob("lib/python*/site-packages")), members)
    stamp.write_text(repr((combination.distribution, wanted)))
    return python


def passes(combination: Combination) -> bool:
    try:
        arguments = ("-q", "-p", "no:cacheprovider", *combination.selection, *sys.argv[1:])
        output, passed = run(install(combination), "-m", "pytest", "tests/engine", *arguments), True
    except subprocess.CalledProcessError as failure:
        output, passed = failure.stdout, False
    print(f"== ansible-core {combination.core}, collections of ansible {combination.distribution}\n{output}")
    return passed


def main() -> int:
    ENVIRONMENTS.mkdir(exist_ok=True)
    with Sandbox():  # Fetches its programs, which the other environments have no means to.
        pass
    others = [each for each in COMBINATIONS if not version("ansible-core").startswith(f"{each.core}.")]
    with ThreadPoolExecutor(len(others)) as pool:
        return 0 if all(list(pool.map(passes, others))) else 1


if __name__ == "__main__":
    sys.exit(main())
