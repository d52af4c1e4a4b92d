"""The CRDs of the kinds whose handlers take a resource class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import orjson
from pydantic import PydanticUserError

from watchkeeper.backends.python.authoring.structural import Detail, Inexpressible
from watchkeeper.backends.python.authoring.versions import version_of
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.program import ResourceClass, load_program
from watchkeeper.kube import built_in
from watchkeeper.kube.kinds import DNS_1035_LABEL, Kind, plural_of
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project import manifests
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

# `kubectl apply` copies an object into an annotation, and annotations may hold 256 KiB.
_LARGEST_BYTES = 250_000


@dataclass
class _ModelledKind:
    watch: Watch
    location: str
    main: ResourceClass
    versions: dict[str, ResourceClass]

    def error(self, cls: ResourceClass, text: object) -> UserError:
        name = self.watch.gvk.kind if cls.__name__ == "Resource" else cls.__name__
        return UserError(f"{self.location}: {name}: {text}")


def crds_of(watches: Iterable[Watch]) -> list[Obj]:
    """Entries with no handler, or whose handler takes plain dicts, are skipped. Raises UserError."""
    kinds: dict[tuple[str, str], _ModelledKind] = {}
    for watch in watches:
        if not isinstance(watch.content, Handler) or watch.gvk.group in built_in.GROUPS:
            continue
        cls = load_program(watch).reconcile.resource_class
        if cls.__definition__.generate_crd:
            key = watch.gvk.group, watch.gvk.kind
            kind = kinds.setdefault(key, _ModelledKind(watch, watch.content.location, cls, {}))
            kind.versions[watch.gvk.version] = cls
            for other in cls.__definition__.other_versions:
                if kind.versions.setdefault(_version_name(kind, other), other) is not other:
                    raise kind.error(other, "another class has the same api_version")
    return [_crd(kinds[key]) for key in sorted(kinds)]


def _version_name(kind: _ModelledKind, cls: ResourceClass) -> str:
    definition, main = cls.__definition__, kind.watch.gvk
    gvk = GVK.parse(definition.api_version or "", definition.kind or main.kind)
    if gvk._replace(version=main.version) != main:
        raise kind.error(cls, f"as a version of {main.kind}, it needs api_version='{main.group}/VERSION'")
    return gvk.version


def _crd(kind: _ModelledKind) -> Obj:
    gvk, definition = kind.watch.gvk, kind.main.__definition__
    plural = definition.plural or plural_of(gvk.kind)
    for name in (plural, *definition.short_names, *definition.categories, *kind.versions):
        if not DNS_1035_LABEL.fullmatch(name):
            raise kind.error(kind.main, f"{name!r} can't be a name; use lower-case letters, digits and '-'")
    lists = {"shortNames": definition.short_names, "categories": definition.categories}
    names = {key: list(values) for key, values in lists.items() if values}
    for detail in get_args(Detail):
        versions = _versions(kind, detail)
        if len(orjson.dumps(versions)) <= _LARGEST_BYTES:
            break
    crd = manifests.crd(Kind(gvk, plural, definition.scope == "Namespaced"), versions, **names)
    unshared: Obj = orjson.loads(orjson.dumps(crd))  # In the copy, no two places share one value.
    return unshared


def _versions(kind: _ModelledKind, detail: Detail) -> list[Obj]:
    stored = [name for name, cls in kind.versions.items() if cls.__definition__.storage]
    if len(stored) > 1:
        raise kind.error(kind.main, f"{' and '.join(stored)} both have storage=True; keep one")
    storage, has_ready = stored[0] if stored else kind.watch.gvk.version, kind.watch.manage_status
    versions = []
    for name, cls in sorted(kind.versions.items()):
        try:
            versions.append(
                version_of(cls, name, storage=name == storage, has_ready=has_ready, detail=detail)
            )
        except (Inexpressible, PydanticUserError) as error:
            raise kind.error(cls, error) from error
    return versions
