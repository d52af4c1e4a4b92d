"""Finds the collections that content uses and its image would lack, for `operator validate`.

On a developer's machine the whole `ansible` distribution is there, so such content fails only in a pod.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from watchkeeper.backends.ansible.authoring.collection_uses import uses_in
from watchkeeper.backends.ansible.authoring.includes import compose, fields_of, items_of, text_of
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.search_paths import OUR_COLLECTIONS, roles_path
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

# A test compares these with COLLECTIONS in build/Dockerfile.
IN_BASE_IMAGE = (
    *("kubernetes.core", "community.general", "community.library_inventory_filtering_v1"),
    *("community.crypto", "community.okd", "community.postgresql", "ansible.posix", "ansible.utils"),
)
_IN_ANSIBLE_CORE = ("ansible.builtin", "ansible.legacy")
_REQUIREMENTS = ("requirements*.y*ml", "collections/requirements*.y*ml")
_BY_NAME = re.compile(r"(\w+\.\w+)\s*([:,<>=!].*)?")  # A version may follow.


def missing(project: Project, watches: Sequence[Watch]) -> list[str]:
    """Return a warning for each such collection, at its first use."""
    required = [_BY_NAME.fullmatch(name) for name in _required(project.root)]
    if not all(required):  # A git repository, a URL or a folder may hold any collection.
        return []
    provided = {*_IN_ANSIBLE_CORE, *IN_BASE_IMAGE, *(each[1] for each in required if each)}
    provided |= {*_kept_in(OUR_COLLECTIONS), *_kept_in(project.root), *_named_in_dockerfile(project)}
    places: dict[str, str] = {}
    for place, collection in _uses(project, watches):
        if collection not in provided:
            places.setdefault(collection, place)
    return [
        f"{place}: the base image lacks the collection {collection}; add it to requirements.yml"
        for collection, place in places.items()
    ]


def _uses(project: Project, watches: Sequence[Watch]) -> Iterator[tuple[str, str]]:
    used = {content: watch for watch in watches for content in watch.contents}
    for content, watch in used.items():
        if isinstance(content, Role) and content.collection_name:
            yield str(watch.location), content.collection_name.rpartition(".")[0]
        elif isinstance(content, Role | Playbook):
            for use in uses_in(content, roles_path(content, project.roles_path)):
                yield f"{os.path.relpath(use.file)}:{use.line}", use.collection


def _required(root: Path) -> Iterator[str]:
    for file in (file for pattern in _REQUIREMENTS for file in root.glob(pattern)):
        for entry in items_of(fields_of(compose(file)).get("collections")):
            fields = fields_of(entry)
            yield text_of(entry) or text_of(fields.get("name") or fields.get("source"))


def _kept_in(root: Path) -> Iterator[str]:
    """Yield the collections under a folder. A virtual environment's are not part of a project."""
    for folder, names, files in os.walk(root):
        for collection in Path(folder).glob("ansible_collections/*/*"):
            yield f"{collection.parent.name}.{collection.name}"
        skipped = ("ansible_collections", "site-packages", "node_modules", ".git")
        names[:] = [] if "pyvenv.cfg" in files else [name for name in names if name not in skipped]


def _named_in_dockerfile(project: Project) -> list[str]:
    """A Dockerfile may install a collection by itself."""
    with suppress(UserError, OSError):
        text = project.dockerfile().read_text("utf-8", "replace")
        return re.findall(r"\w+\.\w+", re.sub(r"(?m)^\s*#.*", "", text))
    return []
