"""Turns a chart's values.schema.json into a structural schema for a CRD's spec.

What a CRD can't express is left free-form, which is safe: Helm still checks the merged values against
the original. `required` and `default` are left out, because the chart's own values fill the gaps.
"""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from watchkeeper.backends.helm.authoring.fetching import SourceChart
from watchkeeper.kube.crds import INT_OR_STRING, PRESERVE_UNKNOWN
from watchkeeper.kube.objects import Obj
from watchkeeper.project.manifests import free_form
from watchkeeper.support.errors import UserError

_FILE = "values.schema.json"
# `kubectl apply` keeps a copy of the CRD in an annotation, and annotations may take 256 KiB.
_LARGEST = 200_000
_MOST_NODES = 20_000
_ATTEMPTS = ((16, True), (16, False), (6, False), (3, False), (1, False))  # Depth, and with descriptions.
_LIMITS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum", "multipleOf"),
    "number": ("minimum", "maximum", "multipleOf"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
    "object": (),
}
_NOT_IN_GO = re.compile(r"\(\?<?[=!]|\\[1-9u]")


class _TooLargeError(Exception):
    pass


def spec_schema(chart: SourceChart, kind: str) -> Obj | None:
    if not chart.text(_FILE).strip():
        return None
    for depth, descriptions in _ATTEMPTS:
        converter = _Converter(chart.folder, descriptions)
        try:
            schema = converter.convert({"$ref": "#"}, chart.folder / _FILE, depth)
        except _TooLargeError:
            continue
        if len(json.dumps(schema)) <= _LARGEST:
            schema.pop("nullable", None)
            return {"description": f"The values of the {kind}'s chart."} | schema | {"type": "object"}
    return None


class _Converter:
    def __init__(self, folder: Path, descriptions: bool) -> None:
        self._folder = folder.resolve()
        self._descriptions = descriptions
        self._files: dict[Path, Any] = {}
        self._nodes = 0

    def convert(self, source: Any, file: Path, depth: int, seen: frozenset[str] = frozenset()) -> Obj:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise _TooLargeError
        source, file, seen = self._resolve(source, file, seen)
        types = _types(source)
        result: Obj = {}
        if self._descriptions and isinstance(text := source.get("description") or source.get("title"), str):
            result["description"] = text
        not_null = types - {"null"}
        if not_null == {"integer", "string"}:
            result[INT_OR_STRING] = True
        elif len(not_null) != 1 or (name := min(not_null)) not in _LIMITS:
            result[PRESERVE_UNKNOWN] = True
        elif name == "object":
            result |= self._object(source, file, depth - 1, seen) if depth else free_form()
        else:
            result |= {"type": name} | _limits(source, name)
            if name == "array":
                items = source.get("items") if depth else {}
                result["items"] = self.convert(items, file, max(depth - 1, 0), seen)
        if "null" in types:
            result["nullable"] = True
        return result

    def _object(self, source: Obj, file: Path, depth: int, seen: frozenset[str]) -> Obj:
        named, others = source.get("properties"), source.get("additionalProperties")
        has_more = any(key in source for key in ("patternProperties", "allOf", "anyOf", "oneOf", "if"))
        if isinstance(named, dict) and named:
            properties = {name: self.convert(child, file, depth, seen) for name, child in named.items()}
            is_closed = others is False and not has_more
            schema: Obj = {"type": "object", "properties": properties}
            return schema if is_closed else schema | {PRESERVE_UNKNOWN: True}
        if isinstance(others, dict) and others and not has_more:
            return {"type": "object", "additionalProperties": self.convert(others, file, depth, seen)}
        return free_form()

    def _resolve(self, source: Any, file: Path, seen: frozenset[str]) -> tuple[Obj, Path, frozenset[str]]:
        """Follow references. One that is circular or leads out of the chart allows anything."""
        while isinstance(source, dict):
            beside = {key: source[key] for key in ("description",) if key in source}
            if isinstance(reference := source.get("$ref"), str):
                address, _, pointer = reference.partition("#")
                file = self._locate(address, file) if address else file
                name = f"{file}#{pointer}"
                source = {} if name in seen else _follow(self._load(file), pointer)
                seen |= {name}
            elif isinstance(parts := source.get("allOf"), list) and len(parts) == 1 and not _types(source):
                source = parts[0]
            else:
                return source, file, seen
            source = source | beside if isinstance(source, dict) else beside
        return {}, file, seen

    def _locate(self, address: str, file: Path) -> Path:
        # Some charts refer to their own files by way of the project's root.
        inside = re.sub(r"^file://(\./)?helm-charts/[^/]+/", "", address)
        path = file.parent / address.removeprefix("file://") if inside == address else self._folder / inside
        return path.resolve()

    def _load(self, file: Path) -> Any:
        if file not in self._files:
            is_ours = file.resolve().is_relative_to(self._folder) and file.is_file()
            try:
                self._files[file] = json.loads(file.read_bytes()) if is_ours else {}
            except (ValueError, RecursionError) as error:
                raise UserError(f"the chart's {file.name} is not valid JSON: {error}") from error
        return self._files[file]


def _follow(document: Any, pointer: str) -> Any:
    for step in unquote(pointer).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        document = document.get(key) if isinstance(document, dict) else {}
    return document


def _types(source: Obj) -> set[str]:
    given = source.get("type")
    types = {str(name) for name in (given if isinstance(given, list) else [given]) if name}
    if not types and isinstance(source.get("enum"), list) and all(isinstance(v, str) for v in source["enum"]):
        return {"string"}
    if not types and "properties" in source:
        return {"object"}
    return types - {"integer"} if "number" in types else types


def _limits(source: Obj, name: str) -> Obj:
    numbers = (int,) if name == "integer" else (int, float)
    limits = {key: source[key] for key in _LIMITS[name] if type(source.get(key)) in numbers}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if bound in _LIMITS[name] and type(source.get(exclusive)) in numbers:
            limits |= {bound: source[exclusive], exclusive: True}
    pattern = source.get("pattern")
    if name == "string" and isinstance(pattern, str) and not _NOT_IN_GO.search(pattern):
        limits["pattern"] = pattern
    if isinstance(source.get("enum"), list) and source["enum"] and name != "array":
        limits["enum"] = source["enum"]
    return limits
