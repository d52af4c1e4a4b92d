"""Gives a local run the image's collections and its ansible.cfg."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from watchkeeper.backends.ansible.engine.ansible_cfg import configured_paths, split_paths
from watchkeeper.backends.ansible.search_paths import OUR_COLLECTIONS
from watchkeeper.project.pins import Collection, Pins
from watchkeeper.project.project import Project
from watchkeeper.support import caching
from watchkeeper.support.errors import UserError
from watchkeeper.support.programs import cache_folder
from watchkeeper.support.terminal import echo

_VARIABLE = "ANSIBLE_COLLECTIONS_PATH"
_CONFIGURATIONS = ("~/.ansible.cfg", "/etc/ansible/ansible.cfg")  # In the order in which Ansible looks.


def configuration(project: Project, _: Pins) -> dict[str, str]:
    image = None if "ANSIBLE_CONFIG" in os.environ else project.image()
    copied = next(filter(None, map(image.source_of, _CONFIGURATIONS)), None) if image else None
    return {"ANSIBLE_CONFIG": str((project.root / copied).absolute())} if copied else {}


def collections(project: Project, pins: Pins) -> dict[str, str]:
    """Install the pinned collections that this machine lacks, and return the variables that lead to them."""
    chosen = split_paths(os.environ.get(_VARIABLE) or os.environ.get(f"{_VARIABLE}S", ""))
    usual = chosen or split_paths(":".join(configured_paths(["collections_path"], "collections")))
    # What the user's own path has stands, in any version. Ours are searched first in the image too.
    theirs = [each for each in pins.collections if not _version(each.name, [OUR_COLLECTIONS, *chosen])]
    places = [*usual, *map(Path, sys.path)]
    unmet = [each for each in theirs if not is_met(each, _version(each.name, places))]
    if not unmet or project.collections_path:
        return {}
    sources = list(_files_named(theirs, project.root))
    # ansible-galaxy leaves out what the `ansible` distribution has, which an upgrade may change.
    bundled = [_version(each.name, list(map(Path, sys.path))) for each in theirs]
    name = caching.name_for([each.entry for each in theirs], sources, bundled)
    folder = cache_folder() / "collections" / name

    def make(lock: int) -> None:
        echo(f"Installing the project's collections into {folder}", sys.stderr)
        if complaint := _galaxy(theirs, project.root, folder, lock):
            had = (
                f"{_pin(each)}; this machine has {_version(each.name, places) or 'none'}" for each in unmet
            )
            raise UserError("\n".join([*had, complaint]))

    caching.made_once(folder, make)
    return {_VARIABLE: os.pathsep.join(map(str, [*chosen, folder] if chosen else [folder, *usual]))}


def is_met(pin: Collection, version: str | None) -> bool:
    if version is None or not pin.is_from_galaxy:
        return False
    ranges = [part for each in pin.version.split(",") if (part := each.strip()) != "*"]
    with suppress(InvalidSpecifier):
        exact = (f"=={each.lstrip('=')}" if each[:1] not in "<>!" else each for each in ranges)
        return SpecifierSet(",".join(exact)).contains(version)
    return False


def _version(name: str, places: Sequence[Path]) -> str | None:
    """Return the version of the first copy, which is the one that Ansible uses."""
    for place in places:
        top = place if place.name == "ansible_collections" else place / "ansible_collections"
        if name.replace(".", "", 1).isidentifier() and (folder := top / name.replace(".", "/")).is_dir():
            with suppress(OSError, ValueError, KeyError):
                return str(json.loads((folder / "MANIFEST.json").read_bytes())["collection_info"]["version"])
            return "unknown"
    return None


def _galaxy(pins: Sequence[Collection], root: Path, folder: Path, lock: int) -> str:
    """Return what ansible-galaxy says if it fails."""
    folder.mkdir()
    (listed := folder / "requirements.yml").write_text(
        json.dumps({"collections": [each.entry for each in pins]})
    )
    done = subprocess.run(
        [
            sys.executable,
            "-P",
            "-m",
            "ansible",
            "galaxy",
            "collection",
            "install",
            "-r",
            listed,
            "-p",
            folder,
        ],
        # With the user's paths in view, it would leave out what they have today and may lack tomorrow.
        env=os.environ
        | {_VARIABLE: f"{folder}:{OUR_COLLECTIONS}", "ANSIBLE_NOCOLOR": "1", "GIT_TERMINAL_PROMPT": "0"},
        cwd=root,
        input="",
        capture_output=True,
        text=True,
        errors="replace",
        pass_fds=[lock],
    )
    said = " ".join(done.stderr.rpartition("ERROR")[2].lstrip("]:! ").split())
    return f"ansible-galaxy: {said or f'it ended with status {done.returncode}'}" if done.returncode else ""


def _files_named(pins: Sequence[Collection], root: Path) -> Iterator[tuple[str, int]]:
    """Yield the files of collections that the project keeps, so that an edit installs them again."""
    for pin in pins:
        if not pin.is_from_galaxy and os.path.exists(path := (root / pin.name).absolute()):  # noqa: PTH110
            files = sorted(each for each in (path, *path.rglob("*")) if each.is_file())
            yield from ((str(each), each.stat().st_mtime_ns) for each in files)


def _pin(pin: Collection) -> str:
    return f"{pin.path}:{pin.line} pins {pin.name} {pin.version}".removesuffix(" *")
