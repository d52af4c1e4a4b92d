"""Finds the role, playbook, chart or handler that an entry names."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from watchkeeper.project.watches.model import Chart, Handler, Playbook, Role
from watchkeeper.project.watches.problems import nearest, quote
from watchkeeper.project.watches.section import Section

RUNNABLE_KEYS = ("playbook", "role", "handler")

# Unlike Path's methods, these answer False for a name that is too long or may not be read.
_is_file, _is_folder = os.path.isfile, os.path.isdir

_IMAGE_HOMES = (Path("/opt/ansible"), Path("/opt/helm"))
_DEFAULT_COLLECTIONS = ("/usr/share/ansible/collections", "~/.ansible/collections")
_COLLECTION_ROLE = re.compile(r"(\w+)\.(\w+)\.([\w-]+)")


def chosen_key(section: Section, keys: Sequence[str]) -> str | None:
    """Return the one key among `keys` that says what to run."""
    given = [key for key in keys if section.text(key)]
    if given == ["playbook", "role"]:
        section.ignore(["role"], "the playbook runs instead")
    elif len(given) > 1:
        section.error(given[1], f"can't be used together with {given[0]}; keep one")
    return given[0] if given else None


class ContentFinder:
    """What is not found is recorded as an error, and returned as it was named."""

    def __init__(self, project: Path, roles_path: str | None, collections_path: str | None) -> None:
        self._project = project
        self._roots = list(dict.fromkeys([project, Path.cwd()]))
        self._role_folders = _split(roles_path or os.environ.get("ANSIBLE_ROLES_PATH"))
        collections = (
            collections_path
            or os.environ.get("ANSIBLE_COLLECTIONS_PATH")
            or os.environ.get("ANSIBLE_COLLECTIONS_PATHS")
        )
        # Ansible also searches sys.path, which is where the `ansible` distribution keeps its collections.
        self._collection_folders = [*(_split(collections) or _DEFAULT_COLLECTIONS), *filter(None, sys.path)]

    def runnable(self, section: Section, key: str) -> Role | Playbook | Handler:
        if key == "role":
            return self._role(section)
        return self._playbook(section) if key == "playbook" else self._handler(section)

    def chart(self, section: Section) -> Chart:
        name = section.text("chart") or ""
        places = self._places(name)
        found = next((place for place in places if _is_file(place / "Chart.yaml")), None)
        if found is None and any(map(os.path.exists, places)):
            section.error("chart", f"{quote(name)} has no Chart.yaml in it; name an unpacked chart's folder")
        elif found is None:
            _not_found(section, "chart", name, places)
        return Chart(found or places[0], self._project)

    def _playbook(self, section: Section) -> Playbook:
        name = section.text("playbook") or ""
        places = self._places(name)
        found = next(filter(_is_file, places), None)
        if found is None and any(map(_is_folder, places)):
            section.error("playbook", f"{quote(name)} is a folder; name a file, or use `role:` for a role")
        elif found is None:
            _not_found(section, "playbook", name, places)
        return Playbook(found or places[0])

    def _role(self, section: Section) -> Role:
        name = section.text("role") or ""
        if in_collection := next(filter(_is_folder, self._collection_places(name)), None):
            return Role(in_collection, name)
        places = self._role_places(name)
        found = next(filter(_is_folder, places), None)
        if found is None and (parts := _COLLECTION_ROLE.fullmatch(name)):
            install = f"ansible-galaxy collection install {parts[1]}.{parts[2]}"
            section.error(
                "role", f"{quote(name)} is in no installed collection; check it, or run `{install}`"
            )
        elif found is None:
            _not_found(section, "role", name, places)
        return Role(found or places[0])

    def _handler(self, section: Section) -> Handler:
        name = section.text("handler") or ""
        module, _, function = name.partition(":")
        if module.endswith(".py") or not all(part.isidentifier() for part in [*module.split("."), function]):
            section.error("handler", f"{quote(name)} is not a function's name; write package.module:function")
        return Handler(module, function, self._project, section.problems.location(section.line_of("handler")))

    def _collection_places(self, name: str) -> Iterator[Path]:
        if parts := _COLLECTION_ROLE.fullmatch(name):
            for folder in self._collection_folders:
                for place in self._places(folder):
                    top = place if place.name == "ansible_collections" else place / "ansible_collections"
                    yield top / parts[1] / parts[2] / "roles" / parts[3]

    def _role_places(self, name: str) -> list[Path]:
        if Path(name).is_absolute():
            return self._places(name)
        listed = [place for folder in self._role_folders for place in self._places(folder)]
        return _unique(
            [place for folder in listed for place in (folder / name, folder / "roles" / name)]
            + [place for root in self._roots for place in (root / "roles" / name, root / name)]
        )

    def _places(self, name: str) -> list[Path]:
        # Path.expanduser would raise for a UID that has no home, as in a pod.
        path = Path(os.path.expanduser(name) if name.startswith("~/") else name)  # noqa: PTH111
        if not path.is_absolute():
            return _unique(root / path for root in self._roots)
        inside = [path.relative_to(home) for home in _IMAGE_HOMES if path.is_relative_to(home)]
        return _unique([path, *(root / rest for rest in inside for root in self._roots)])


def _split(search_path: str | None) -> list[str]:
    return [folder for folder in (search_path or "").split(os.pathsep) if folder]


def _unique(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.normpath(path)) for path in paths))


def _not_found(section: Section, key: str, name: str, places: list[Path]) -> None:
    if "${" in name:
        fix = "set the variable in it" if key != "chart" else "variables are not expanded here"
    elif "\\" in name:
        fix = "write paths with `/`"
    elif close := nearest(places[0].name, _neighbours(places)):
        fix = f"did you mean {close!r}?"
    else:
        fix = "create it, or correct the path"
    looked = ", ".join(str(place)[:200] for place in places)
    section.error(key, f"{quote(name)} was not found (looked for {looked}); {fix}")


def _neighbours(places: list[Path]) -> Iterator[str]:
    for place in places:
        try:
            yield from (path.name for path in place.parent.iterdir())
        except (OSError, ValueError):
            continue
