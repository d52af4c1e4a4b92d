"""What watches.yaml may say of roles and playbooks, and what the rest of Watchkeeper knows of them."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, WithJsonSchema

from watchkeeper.backends.ansible.snake_case import Mode
from watchkeeper.kube.yaml.rules import BOOLEANS
from watchkeeper.project.backend import Backend
from watchkeeper.project.watches.content import PathContent, SearchPath, not_found, unique
from watchkeeper.project.watches.keys import AS_FLAG, Choice, Flag, WholeNumber
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.steps import Options

# Unlike Path's methods, these answer False for a name that is too long or may not be read.
_is_file, _is_folder = os.path.isfile, os.path.isdir

_DEFAULT_COLLECTIONS = ("/usr/share/ansible/collections", "~/.ansible/collections")
_COLLECTION_ROLE = re.compile(r"(\w+)\.(\w+)\.([\w-]+)")
_SNAKE_CASES = {word: "all" if value else "none" for word, value in BOOLEANS.items()}
_SNAKE_CASES |= {"top-level": "top-level", "legacy": "legacy"}


@dataclass(frozen=True)
class AnsibleOptions(Options):
    apply_to = "roles and playbooks"

    snake_case: Annotated[
        Mode,
        Field(alias="snakeCaseParameters"),
        Choice(_SNAKE_CASES, shown="true, false, top-level or legacy"),
        WithJsonSchema({"enum": [True, False, "top-level", "legacy"]}),
    ] = "all"
    """Snake-case the spec's keys. The default, true, is at every depth; `legacy` is as operator-sdk 0.x."""
    mark_unsafe: Flag = True
    """Treat text in a resource as data. With false, its editors can run Jinja as the operator."""
    legacy_meta: Annotated[bool | None, AS_FLAG] = None
    """Supply operator-sdk 0.x's variable `meta`. By default it is supplied if the content uses it."""
    max_runner_artifacts: Annotated[int, WholeNumber(0)] = 20
    """How many runs' artifacts to keep for each resource."""


@dataclass(frozen=True)
class Playbook(PathContent):
    """The file of an Ansible playbook."""

    key = "playbook"
    wins_over = "role"

    @classmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        places = search.places(name)
        found = next(filter(_is_file, places), None)
        if found is None and any(map(_is_folder, places)):
            section.error(cls.key, f"{quote(name)} is a folder; name a file, or use `role:` for a role")
        elif found is None:
            section.error(cls.key, not_found(name, places))
        return cls(found or places[0])


@dataclass(frozen=True)
class Role(PathContent):
    """The name or the folder of an Ansible role, or `namespace.collection.role`."""

    key = "role"

    collection_name: str | None = None  # `ns.coll.role`, for a role that lives in a collection.

    @classmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        parts = _COLLECTION_ROLE.fullmatch(name)
        if parts and (found := next(filter(_is_folder, _collection_places(search, *parts.groups())), None)):
            return cls(found, name)
        places = _role_places(search, name)
        found = next(filter(_is_folder, places), None)
        if found is None and parts:
            fix = f"check it, or run `ansible-galaxy collection install {parts[1]}.{parts[2]}`"
            section.error(cls.key, f"{quote(name)} is in no installed collection; {fix}")
        elif found is None:
            section.error(cls.key, not_found(name, places))
        return cls(found or places[0])


def _collection_places(search: SearchPath, namespace: str, collection: str, role: str) -> Iterator[Path]:
    variable = os.environ.get("ANSIBLE_COLLECTIONS_PATH") or os.environ.get("ANSIBLE_COLLECTIONS_PATHS")
    configured = _split(search.collections or variable) or _DEFAULT_COLLECTIONS
    # Ansible also searches sys.path, which is where the `ansible` distribution keeps its collections.
    for folder in (*configured, *filter(None, sys.path)):
        for place in search.places(folder):
            top = place if place.name == "ansible_collections" else place / "ansible_collections"
            yield top / namespace / collection / "roles" / role


def _role_places(search: SearchPath, name: str) -> list[Path]:
    if Path(name).is_absolute():
        return search.places(name)
    folders = _split(search.roles or os.environ.get("ANSIBLE_ROLES_PATH"))
    listed = [place for folder in folders for place in search.places(folder)]
    return unique(
        [place for folder in listed for place in (folder / name, folder / "roles" / name)]
        + [place for root in search.roots for place in (root / "roles" / name, root / name)]
    )


def _split(search_path: str | None) -> list[str]:
    return [folder for folder in (search_path or "").split(os.pathsep) if folder]


_PINNED = "watchkeeper.backends.ansible.authoring.pinned"
BACKEND = Backend(
    provider="watchkeeper.backends.ansible.provider:AnsibleProvider",
    authoring="watchkeeper.backends.ansible.authoring.commands:AnsibleAuthoring",
    contents=(Playbook, Role),
    options=AnsibleOptions,
    watches_cluster_scoped=False,
    idle_mib=190,
    run_mib=60,
    plan_caveat="Lookups and filters do run: a `pipe` or `url` lookup acts as it always does.",
    recorded=lambda watch: {"snakeCase": AnsibleOptions.of(watch).snake_case},
    installers=(f"{_PINNED}:configuration", f"{_PINNED}:collections"),
    plugin="ansible.sdk.operatorframework.io/v1",
    starter_flags=("--generate-role", "--generate-playbook"),
)
