"""A Python environment with a project's pinned packages.

Like the image, it is Watchkeeper's own environment with the pins on top. It holds only what differs.
"""

import functools
import importlib.metadata
import re
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from watchkeeper.project.pins import Package, is_option
from watchkeeper.support import caching
from watchkeeper.support.errors import UserError
from watchkeeper.support.programs import cache_folder
from watchkeeper.support.terminal import echo

_OURS = "watchkeeper"
# The `ansible` distribution is needed only for its collections, and would tie ansible-core to its own.
_NOT_RESOLVED = ("ansible", "uv")
_EXACT = re.compile(r"([\w.-]+)==(\S+)")


def is_inside() -> bool:
    """Tell whether this process runs in such an environment."""
    return Path(sys.prefix).parent == _folder()


def interpreter_for(packages: Sequence[Package], root: Path) -> Path | None:
    """Return the Python that has these packages, or None if this one does. Raises UserError."""
    unmet = [each for each in packages if not is_option(each.text) and not _is_met(each.requirement)]
    if not unmet:
        return None
    lines = [each.text for each in packages if not _is_ours(each.requirement)]
    extras = {extra for each in packages if (ours := _is_ours(each.requirement)) for extra in ours.extras}
    lines += _our_requirements(extras)
    installed = sorted(path.name for folder in _sites() for path in Path(folder).glob("*.dist-info"))
    name = caching.name_for(lines, list(_files_named(packages, root)), sys.executable, sys.version, installed)

    def make(lock: int) -> None:
        wanted = ", ".join(each.text.partition(" --")[0] for each in unmet[:5])
        echo(
            f"Installing the project's packages ({wanted}{', ...' * (len(unmet) > 5)}) into {folder}",
            sys.stderr,
        )
        _install(lines, folder, functools.partial(_uv, root, lock))

    folder = _folder() / name
    return caching.made_once(folder, make) / "bin" / "python"


def _install(lines: Sequence[str], folder: Path, uv: "functools.partial[None]") -> None:
    uv("venv", "--python", sys.executable, folder)
    wanted, resolved = folder / "wanted.txt", folder / "resolved.txt"
    wanted.write_text("\n".join(lines))
    # uv keeps the versions in its output file where it can, as pip keeps those that the base image has.
    versions = {canonicalize_name(each.name): each.version for each in reversed(_distributions())}
    resolved.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
    uv("pip", "compile", "--python", folder, "--no-header", "--no-annotate", "-o", resolved, wanted)
    differing = [
        line
        for line in resolved.read_text().splitlines()
        if not ((exact := _EXACT.fullmatch(line)) and versions.get(canonicalize_name(exact[1])) == exact[2])
    ]
    wanted.write_text("\n".join([*filter(is_option, lines), *differing]))
    uv("pip", "install", "--python", folder, "--no-deps", "--requirement", wanted)
    [own] = folder.glob("lib/python*/site-packages")
    # The name sorts last, so that an editable pin comes before what is installed here.
    (own / "~watchkeeper.pth").write_text(
        "".join(f"import site; site.addsitedir({each!a})\n" for each in _sites())
    )


def _uv(root: Path, lock: int, *arguments: str | Path) -> None:
    command = [
        sys.executable,
        "-P",
        "-m",
        "uv",
        "--quiet",
        "--color=never",
        "--no-python-downloads",
        *arguments,
    ]
    done = subprocess.run(
        command, cwd=root, input="", capture_output=True, text=True, errors="replace", pass_fds=[lock]
    )
    if done.returncode:
        raise UserError(done.stderr.strip())


def _is_met(requirement: Requirement | None, extra: str = "") -> bool:
    if requirement is None or requirement.url:
        return False
    if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
        return True
    try:
        found = importlib.metadata.distribution(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    optional = [each for each in map(Requirement, found.requires or ()) if each.marker]
    has_extras = all(_is_met(each, name) for name in requirement.extras for each in optional)
    return has_extras and bool(_is_ours(requirement) or requirement.specifier.contains(found.version, True))


def _is_ours(requirement: Requirement | None) -> Requirement | None:
    """An index may have a stranger's package of our name, so it is never asked for one."""
    return requirement if requirement and canonicalize_name(requirement.name) == _OURS else None


def _our_requirements(extras: set[str]) -> Iterator[str]:
    for each in map(Requirement, importlib.metadata.requires(_OURS) or ()):
        applies = not each.marker or any(each.marker.evaluate({"extra": name}) for name in ("", *extras))
        if applies and each.name not in (_OURS, *_NOT_RESOLVED):
            each.marker = None
            yield str(each)


def _files_named(packages: Sequence[Package], root: Path) -> Iterator[tuple[Path, int]]:
    """Yield the wheels, folders and constraints that lines name, since the same line may name a new one."""
    for each in packages:
        if each.requirement is None or each.text.endswith(".whl"):
            path = (root / each.text.split(maxsplit=int(each.text.startswith("-")))[-1]).absolute()
            with suppress(OSError):
                yield path, path.stat().st_mtime_ns


def _distributions() -> list[importlib.metadata.Distribution]:
    return [each for each in importlib.metadata.distributions(path=_sites()) if each.metadata["Name"]]


def _sites() -> list[str]:
    known = (*site.getsitepackages(), site.getusersitepackages())
    return [folder for folder in dict.fromkeys(sys.path) if folder in known]


def _folder() -> Path:
    return cache_folder() / "environments"
