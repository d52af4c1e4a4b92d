"""The text that Helm renders: its objects, and a form of it that is fit to show."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from watchkeeper.kube import codec
from watchkeeper.kube.helm_marks import RESOURCE_POLICY, is_kept_by_helm
from watchkeeper.kube.objects import Obj, is_secret, with_metadata
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump_plain
from watchkeeper.proxy import bodies
from watchkeeper.proxy.masking import MASK, Masker
from watchkeeper.support.errors import UserError

_SEPARATOR = re.compile(r"^(---[ \t\r]*(?:#.*)?\n)", re.M)
_LONGEST_SHOWN = 512 << 10  # The whole resource must fit in one write to etcd.


class Manifest:
    def __init__(self, text: str) -> None:
        self._parts = [(part, _parse(part)) for part in _SEPARATOR.split(text)]
        self.objects = [obj for _, objects in self._parts for obj in objects or ()]
        # Helm's parser may accept something that ours refuses.
        self.is_parsed = all(objects is not None for _, objects in self._parts)

    def register_secrets(self, mask: Masker) -> None:
        mask.keep(*(str(obj["metadata"].get("name", "")) for obj in self.objects if not is_secret(obj)))
        mask.learn([obj for obj in self.objects if is_secret(obj)])

    def rewritten(self, change: Callable[[Obj], Obj | None]) -> str:
        """Return the text with each object changed, or left out for None. The rest stays as it is."""
        parts = []
        for part, objects in self._parts:
            changed = [new for obj in objects or () if (new := change(obj))]
            # Python takes 1 for True, and JSON doesn't.
            is_same = codec.snapshot(changed) == codec.snapshot(objects or [])
            parts.append(part if is_same else _source_of(part) + dump_plain(*changed) if changed else "")
        return "".join(parts)

    def shown(self, mask: Masker) -> str:
        """Hide Secret data wherever it stands. Names stay, so the result still says what to delete."""
        text = "".join(_shown(part, objects, mask) for part, objects in self._parts)
        if len(text) <= _LONGEST_SHOWN:
            return text
        return "# Too large for a status; `helm get manifest` has all of it.\n" + self.identities()

    def identities(self) -> str:
        return dump_plain(*map(_with_policy, self.objects), explicit_start=True)


def _parse(part: str) -> list[Obj] | None:
    try:
        return [obj for document in load_documents(part, "manifest") for obj in _objects_in(document)]
    except (UserError, ValueError):
        return None


def _objects_in(document: Any) -> Iterator[Obj]:
    if not isinstance(document, dict):
        return
    if str(document.get("kind")).endswith("List") and "items" in document:
        for item in document["items"] or ():
            yield from _objects_in(item)
    elif bodies.is_object(document) and document.get("apiVersion") and document.get("kind"):
        yield document


def _shown(part: str, objects: list[Obj] | None, mask: Masker) -> str:
    if objects is None or (not objects and re.search(r"^kind:\W*Secret", part, re.M)):
        return "# Left out, since it can't be searched for Secret data.\n"
    if not objects:
        return mask(part)
    hidden = [_hidden(obj, mask) for obj in objects]
    if hidden == objects and mask(part) == part:
        return part
    return _source_of(part) + dump_plain(*hidden)


def _source_of(part: str) -> str:
    """Return the comment in which Helm names the template."""
    return part.partition("\n")[0] + "\n" if part.startswith("# Source: ") else ""


def _hidden(obj: Obj, mask: Masker) -> Obj:
    identity = _identity(obj)
    hidden: Obj = mask.deep(obj)
    for section in ("data", "stringData") if is_secret(obj) else ():
        if isinstance(hidden.get(section), dict):
            hidden[section] = dict.fromkeys(hidden[section], MASK)
    return hidden | identity | {"metadata": hidden.get("metadata", {}) | identity["metadata"]}


def _with_policy(obj: Obj) -> Obj:
    """With uninstall-wait, helm-operator deletes whatever the status lists and doesn't mark as kept."""
    identity = _identity(obj)
    return (
        with_metadata(identity, annotations={RESOURCE_POLICY: "keep"}) if is_kept_by_helm(obj) else identity
    )


def _identity(obj: Obj) -> Obj:
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
