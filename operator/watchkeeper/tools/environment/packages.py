"""A Python environment with a project's pinned packages.

Like the image, it is Watchkeeper's own environment with the pins on top. It holds only what differs.
"""

import importlib.metadata
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from watchkeeper.project.pins import Package, is_option
from watchkeeper.support import caching
from watchkeeper.support.errors import UserError
from watchkeeper.support.programs import cache_folder
from watchkeeper.support.terminal import echo

_OURS = "watchkeeper"
# We need the `ansible` distribution only for its collections, and it would tie ansible-core to its own.
_ANSIBLE = re.compile(r"^Requires-Dist: ansible(?![\w.-]).*\n", re.M)
_STAND_IN = "STAND-IN"
_MOST_NAMED = 5


def is_inside() -> bool:
    """Tell whether this process runs in such an environment."""
    return Path(sys.prefix).parent == _environments()


def interpreter_for(packages: Sequence[Package], root: Path) -> Path | None:
    """Return the Python that has these packages, or None if this one does. Raises UserError."""
    unmet = [each for each in packages if not is_option(each.text) and not is_met(each.requirement)]
    if not unmet:
        return None
    # Our own requirements must still hold, and an index must never be asked for another of our versions.
    lines = [*(each.text for each in packages), f"{_OURS}=={importlib.metadata.version(_OURS)}"]
    installed = sorted(path.name for folder in _sites() for path in Path(folder).glob("*.dist-info"))
    name = caching.name_for(lines, list(_files_named(packages, root)), sys.executable, sys.version, installed)
    folder = _environments() / name

    def make(lock: int) -> None:
        names = [each.text.partition(" --")[0] for each in unmet]
        shown = ", ".join(names if len(names) <= _MOST_NAMED else [*names[:_MOST_NAMED], "..."])
        echo(f"Installing the project's packages ({shown}) into {folder}", sys.stderr)
        _uv(root, lock, "venv", "--python", sys.executable, folder)
        [own] = folder.glob("lib/python*/site-packages")
        (wanted := folder / "requirements.txt").write_text("\n".join(lines))
        with _standing_in(own):
            _uv(root, lock, "pip", "install", "--python", folder, "--requirement", wanted)
        # The name sorts last, so that an editable pin comes before what is installed here.
        additions = (f"import site; site.addsitedir({each!a})\n" for each in _sites())
        (own / "~watchkeeper.pth").write_text("".join(additions))

    return caching.made_once(folder, make) / "bin" / "python"


def is_met(requirement: Requirement | None, extra: str = "") -> bool:
    if requirement is None or requirement.url:
        return False
    if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
        return True
    try:
        found = importlib.metadata.distribution(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    optional = [each for each in map(Requirement, found.requires or ()) if "extra" in str(each.marker)]
    has_extras = all(is_met(each, name) for name in requirement.extras for each in optional)
    return has_extras and requirement.specifier.contains(found.version, prereleases=True)


@contextmanager
def _standing_in(own: Path) -> Iterator[None]:
    """Show uv what is installed here, so that it keeps what will do, as pip does over the base image.

    uv looks in one folder only, so that gets each distribution's metadata, with no files.
    """
    found = (each for each in importlib.metadata.distributions(path=_sites()) if each.read_text("METADATA"))
    for name, each in {canonicalize_name(each.name): each for each in reversed(list(found))}.items():
        (folder := own / f"{name.replace('-', '_')}-{each.version}.dist-info").mkdir()
        metadata = each.read_text("METADATA") or ""
        texts = {"METADATA": _ANSIBLE.sub("", metadata) if name == _OURS else metadata, _STAND_IN: ""}
        texts["RECORD"] = "".join(f"{folder.name}/{file},,\n" for file in (*texts, "RECORD"))
        for file, text in texts.items():
            (folder / file).write_text(text, "utf-8")
    yield
    for mark in list(own.glob(f"*.dist-info/{_STAND_IN}")):
        shutil.rmtree(mark.parent)


def _uv(root: Path, lock: int, *arguments: str | Path) -> None:
    uv = [sys.executable, "-P", "-m", "uv", "--quiet", "--color=never", "--no-python-downloads"]
    done = subprocess.run(
        [*uv, *arguments],
        cwd=root,
        input="",
        capture_output=True,
        text=True,
        errors="replace",
        pass_fds=[lock],
    )
    if done.returncode:
        raise UserError(done.stderr.strip())


def _files_named(packages: Sequence[Package], root: Path) -> Iterator[tuple[Path, int]]:
    """Yield the wheels, folders and constraints that lines name, since the same line may name a new one."""
    for each in packages:
        if each.requirement is None or each.text.endswith(".whl"):
            path = (root / each.text.split(maxsplit=int(each.text.startswith("-")))[-1]).absolute()
            with suppress(OSError):
                yield path, path.stat().st_mtime_ns


def _sites() -> list[str]:
    known = (*site.getsitepackages(), site.getusersitepackages())
    return [folder for folder in dict.fromkeys(sys.path) if folder in known]


def _environments() -> Path:
    return cache_folder() / "environments"
