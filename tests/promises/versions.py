"""The versions that the checks compare: each release, taken from git history, and this checkout."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

# Every check runs against each of these. To add a release, add its line at the end.
RELEASES = {
    "0.1.0": "3b96f14",
}

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
_COMMAND_SECONDS = 220


class MissingRelease(Exception):
    """The git history does not hold a release's commit."""


@dataclass(frozen=True)
class Version:
    """A source tree of Watchkeeper. It runs with this interpreter and the dependencies installed in it."""

    name: str
    root: Path

    @property
    def source(self):
        return self.root / "operator"

    @property
    def env(self):
        """The variables that make Python import this version instead of the installed one."""
        return {"PYTHONPATH": str(self.source)}

    @property
    def metadata(self):
        return tomllib.loads((self.root / "pyproject.toml").read_text())["project"]

    def python(self, *args, cwd=None, env=None, check=True):
        done = subprocess.run(
            [sys.executable, "-P", *map(str, args)],
            cwd=cwd,
            env=os.environ | self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
        )
        if check and done.returncode:
            raise AssertionError(
                f"{self.name}: {args} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
            )
        return done

    def operator(self, *args, **options):
        """Run this version's `operator` command."""
        return self.python("-m", "watchkeeper", *args, **options)

    def probe(self, name, *args, **options):
        """Run a script of probes/ on this version, and return the lines that it printed."""
        return set(self.python(HERE / "probes" / name, *args, **options).stdout.splitlines())

    def altered(self, folder, *edits):
        """Return a copy with each (file, old text, new text) applied, to show that a check can fail."""
        shutil.copytree(self.source, folder / "operator")
        shutil.copy(self.root / "pyproject.toml", folder)
        for name, old, new in edits:
            path = folder / name if name == "pyproject.toml" else folder / "operator/watchkeeper" / name
            assert old in path.read_text(), f"{name} has no {old!r}"
            path.write_text(path.read_text().replace(old, new))
        return Version(f"altered {self.name}", folder)


TODAY = Version("this checkout", CHECKOUT)


def export(name, folder, repository=CHECKOUT):
    """Write a release's files into `folder`."""
    commit = RELEASES[name]
    try:
        archive = subprocess.run(["git", "-C", repository, "archive", commit], capture_output=True)
        fault = archive.returncode and archive.stderr.decode().strip()
    except FileNotFoundError:
        fault = "git is not installed"
    if fault:
        raise MissingRelease(
            f"release {name} is commit {commit}, which git can't export here ({fault}). These checks need "
            "a clone with its whole history; in a shallow one, run `git fetch --unshallow`"
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Version(f"release {name}", folder)


def broken(promised, found):
    """Return the facts about a release that no longer hold. New facts are allowed."""
    assert promised, "nothing was observed of the release"
    return sorted(promised - found)
