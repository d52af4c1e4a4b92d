"""Which samples a project has: those that its kustomization lists, or else all in the usual folders."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.kube.objects import NAMESPACE, Obj, with_metadata, without
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.files import Files
from watchkeeper.project.layout import KUSTOMIZATIONS
from watchkeeper.support.errors import UserError

_ONLY_LISTING = {"apiVersion", "kind", "metadata", "resources", "bases", "namespace"}


@dataclass
class Kustomization:
    path: str
    namespace: str | None = None
    files: list[str] = field(default_factory=list)  # With those of the kustomizations that it lists.
    missing: list[str] = field(default_factory=list)
    changes_objects: bool = False  # It has patches, generators or the like, so kustomize must build it.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)


def read_kustomization(files: Files, folder: str, above: Sequence[str] = ()) -> Kustomization | None:
    path = next((each for name in KUSTOMIZATIONS if files.exists(each := f"{folder}/{name}")), None)
    if path is None:
        return None
    if path in above:
        raise UserError(f"{above[-1]} lists {folder}, which leads back to it; remove that entry")
    fields: Obj = next(filter(None, load_documents(files.read(path), path)), {})
    lists = [fields.get(key) or [] for key in ("resources", "bases")] if isinstance(fields, dict) else [None]
    if not all(isinstance(each, list) for each in lists):
        raise UserError(f"{path}: `resources` must be a list of files; start each with `- `")
    found = Kustomization(path, fields.get("namespace"))
    found.changes_objects = any(without(fields, *_ONLY_LISTING).values())
    for entry in (str(entry) for each in lists for entry in each or () if entry):
        place = posixpath.normpath(posixpath.join(folder, entry))
        if "://" in entry:
            found.changes_objects = True
        elif (files.root / place).is_dir() and (inner := read_kustomization(files, place, [*above, path])):
            found.files += inner.files
            found.missing += inner.missing
            found.changes_objects |= inner.changes_objects or bool(inner.namespace)
        elif not (files.root / place).is_dir() and files.exists(place):
            found.files.append(place)
        else:
            found.missing.append(f"{path} lists {entry}, which is not there; add it, or remove the entry")
    return found


def in_namespace(sample: Obj, namespace: object) -> Obj:
    """Return the sample in that namespace, or in none if that is `default` or yet to be filled in."""
    is_named = isinstance(namespace, str) and namespace != "default" and DNS_1123_LABEL.fullmatch(namespace)
    if is_named and sample["kind"] != NAMESPACE.kind:
        return with_metadata(sample, namespace=namespace)
    return sample | {"metadata": without(sample["metadata"], "namespace")}


def namespaces_of(samples: Sequence[Obj]) -> Iterator[str]:
    return iter(dict.fromkeys(filter(None, (each["metadata"].get("namespace") for each in samples))))
