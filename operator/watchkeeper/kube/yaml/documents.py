"""Reads manifests, with errors that name the line and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml import rules as yaml_rules
from watchkeeper.support.errors import UserError

_MOST_CAUSES = 10


def without_nulls(value: Any) -> Any:
    """Drop keys that have no value, as `kubectl apply` does. Server-side apply would refuse them."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def read_objects(path: Path) -> list[Obj]:
    try:
        return parse_objects(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def load_documents(text: str, source: str) -> list[Any]:
    """Return every document in YAML or JSON text, empty ones too. `source` names the text in errors."""
    with explaining_errors(text, source):
        return list(yaml_rules.documents(text))


@contextmanager
def explaining_errors(content: str | bytes, source: str) -> Iterator[None]:
    """Turn a parser's error about the content into a UserError that names the line, the cause and the fix."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        text = content if isinstance(content, str) else content.decode(errors="replace")
        found = yaml_rules.causes(error, text.split("\n"))[:_MOST_CAUSES]
        raise UserError("\n".join(f"{source}:{line}: {cause}" for line, cause in found)) from error
    except yaml.reader.ReaderError as error:
        data = content.encode() if isinstance(content, str) else content
        line = data.count(b"\n", 0, error.position) + 1
        raise UserError(f"{source}:{line}: {error.reason}; save the file as plain text in UTF-8") from error


def parse_objects(content: str | bytes, source: str) -> list[Obj]:
    """Return the Kubernetes objects in a file that the user wrote."""
    with explaining_errors(content, source):
        documents = [each for each in yaml_rules.documents(content, typed_by_hand=True) if each is not None]
    objects: list[Obj] = []
    for document in documents:
        is_list = isinstance(document, dict) and document.get("kind") == "List"
        objects.extend(document.get("items") or () if is_list else [document])
    return checked_objects(objects, source)


def checked_objects(objects: list[Any], source: str) -> list[Obj]:
    for number, obj in enumerate(objects, 1):
        fields = obj if isinstance(obj, dict) else {}
        meta = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
        parts = {key: fields.get(key) for key in ("apiVersion", "kind")}
        parts["metadata.name"] = meta.get("name") or meta.get("generateName")
        if lacking := [key for key, value in parts.items() if not (value and isinstance(value, str))]:
            raise UserError(
                f"{source}: each object needs apiVersion, kind and metadata.name; "
                f"give object {number} its {' and '.join(lacking)}, as text"
            )
    return objects
