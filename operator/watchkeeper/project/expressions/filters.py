"""The filters that people expect in chart values, and that Jinja lacks."""

import base64
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import orjson

from watchkeeper.kube.patches.merge_patch import apply_merge_patch
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump_plain
from watchkeeper.project.expressions.limits import plain
from watchkeeper.support.errors import UserError


def _bytes(text: object, filter_name: str) -> bytes:
    """The binary data of a Secret comes as text with surrogates, which stand for its bytes."""
    if not isinstance(text, str):
        raise ValueError(f"`{filter_name}` needs text; pass the value through `string` or `tojson`")
    return text.encode(errors="surrogateescape")


def b64encode(text: object) -> str:
    return base64.b64encode(_bytes(text, "b64encode")).decode()


def b64decode(text: object) -> str:
    encoded = _bytes(text, "b64decode").translate(None, b" \t\r\n")
    try:
        return base64.b64decode(encoded, validate=True).decode(errors="surrogateescape")
    except ValueError:
        raise ValueError("`b64decode` was given text that is not base64; `secret` already decodes") from None


def sha256(text: object) -> str:
    return hashlib.sha256(_bytes(text, "sha256")).hexdigest()


def to_json(value: object, indent: int | str | None = None) -> str:
    """Jinja's own is for HTML, so it escapes `<`, `&` and `'`."""
    return json.dumps(plain(value), indent=indent, sort_keys=True, ensure_ascii=False)


def from_json(text: object) -> Any:
    try:
        return orjson.loads(_bytes(text, "from_json"))
    except orjson.JSONDecodeError as error:
        raise ValueError(f"`from_json` was given text that is not JSON: {error}") from None


def to_yaml(value: object) -> str:
    """Like Helm's `toYaml`, it leaves out the last line break."""
    return dump_plain(plain(value), allow_unicode=True).removesuffix("\n...\n").removesuffix("\n")


def from_yaml(text: object) -> Any:
    try:
        documents = load_documents(_bytes(text, "from_yaml").decode(), "from_yaml")
    except UserError as error:
        raise ValueError(str(error)) from None
    if len(documents) > 1:
        raise ValueError(f"`from_yaml` reads one document and was given {len(documents)}; remove the `---`")
    return documents[0] if documents else None


def combine(*mappings: object) -> Any:
    """Later ones win. As in a merge patch, a list is replaced whole and a null removes its key."""
    if not all(isinstance(each, Mapping) for each in mappings):
        raise ValueError("`combine` merges mappings; for one that may be null, use `default({}, true)`")
    return functools.reduce(apply_merge_patch, mappings)
