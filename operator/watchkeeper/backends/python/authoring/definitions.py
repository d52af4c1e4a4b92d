"""The CRDs of the kinds whose handlers take a resource class."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import orjson
from pydantic import PydanticUserError

from watchkeeper.api.model import validations_of
from watchkeeper.api.resource import Column, Scale
from watchkeeper.backends.python.authoring.structural import Detail, Inexpressible, structural
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.program import ResourceClass, load_program
from watchkeeper.controller.annotations import RECORD_FIELD
from watchkeeper.kube import built_in
from watchkeeper.kube.crds import PRESERVE_UNKNOWN, VALIDATIONS
from watchkeeper.kube.kinds import DNS_1035_LABEL, Kind, plural_of
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project import manifests
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError, correction

# `kubectl apply` copies an object into an annotation, and annotations may hold 256 KiB.
_LARGEST_BYTES = 250_000
_READY = Column("Ready", '.status.conditions[?(@.type=="Ready")].status')
_AGE = Column("Age", ".metadata.creationTimestamp", type="date")
_GENERATION = {"type": "integer", "format": "int64"}
_MANAGED_STATUS = {
    "conditions": {
        "description": "The latest observations of the resource's state.",
        "type": "array",
        "items": {
            "type": "object",
            "properties": {
                "type": {"type": "string"},
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"type": "string"},
                "message": {"type": "string"},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
                "observedGeneration": _GENERATION,
            },
            "required": ["type", "status"],
        },
        "x-kubernetes-list-map-keys": ["type"],
        "x-kubernetes-list-type": "map",
    },
    "observedGeneration": {"description": "The generation that the last run saw.", **_GENERATION},
    RECORD_FIELD: manifests.free_form("The last runs, for `operator explain`."),
}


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
            if watch.step and kind.versions.get(watch.gvk.version, cls) is not cls:
                raise kind.error(
                    cls, "another step's class defines the CRD; use that, or set generate_crd=False"
                )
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
    storage = stored[0] if stored else kind.watch.gvk.version
    versions = []
    for name, cls in sorted(kind.versions.items()):
        try:
            versions.append(_version(cls, name, kind.watch, storage=name == storage, detail=detail))
        except (Inexpressible, PydanticUserError) as error:
            raise kind.error(cls, error) from error
    return versions


def _version(cls: ResourceClass, name: str, watch: Watch, *, storage: bool, detail: Detail) -> Obj:
    """Raises Inexpressible."""
    definition, schema = cls.__definition__, _schema(cls, watch, detail)
    version: Obj = {"name": name, "served": definition.served, "storage": storage}
    if definition.deprecated is not None:
        version |= {"deprecated": True, "deprecationWarning": definition.deprecated}
    taken = {column.name.lower() for column in definition.columns}
    usual = [
        each for each in ([_READY, _AGE] if watch.manage_status else [_AGE]) if each.name.lower() not in taken
    ]
    version["additionalPrinterColumns"] = [_column(each, schema) for each in (*definition.columns, *usual)]
    version["subresources"] = {"status": {}}
    if definition.scale:
        version["subresources"]["scale"] = _scale(definition.scale, schema)
    return version | {"schema": {"openAPIV3Schema": schema}}


def _schema(cls: ResourceClass, watch: Watch, detail: Detail) -> Obj:
    spec = structural(cls.__definition__.spec, "spec", detail)
    status = structural(cls.__definition__.status, "status", detail)
    for part, converted in (("spec", spec), ("status", status)):
        if converted.get("type") != "object":
            raise Inexpressible(f"{part} must be a model or a dict")
    if status.pop("additionalProperties", None):  # It may not stand beside `properties`.
        status[PRESERVE_UNKNOWN] = True
    of_any_type = {name: {PRESERVE_UNKNOWN: True} for name in watch.status_fields}
    status["properties"] = of_any_type | status.get("properties", {}) | _MANAGED_STATUS
    schema: Obj = {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
    schema |= manifests.resource_schema(spec, status)
    if spec.get("required"):
        schema["required"] = ["spec"]
    elif any("default" in field for field in spec.get("properties", {}).values()):
        # Defaults apply only inside an object that is there. A default that broke a rule would be refused.
        if VALIDATIONS in spec:
            schema["required"] = ["spec"]
        else:
            spec["default"] = {}
    return schema | ({VALIDATIONS: rules} if (rules := validations_of(cls)) else {})


def _column(column: Column, schema: Obj) -> Obj:
    field = _field_at(column.path, schema, f"the column {column.name}")
    found = "date" if field.get("format") == "date-time" else field.get("type")
    type_ = column.type or (found if found in ("integer", "number", "boolean", "date") else "string")
    optional = {"description": column.description, "priority": int(column.wide)}
    given = {key: value for key, value in optional.items() if value}
    return {"name": column.name, "type": type_, "jsonPath": column.path} | given


def _scale(scale: Scale, schema: Obj) -> Obj:
    paths = {}
    for key, path, starts, type_ in (
        ("specReplicasPath", scale.spec, (".spec.",), "integer"),
        ("statusReplicasPath", scale.status, (".status.",), "integer"),
        ("labelSelectorPath", scale.selector, (".spec.", ".status."), "string"),
    ):
        if path is not None:
            if _field_at(path, schema, "scale").get("type", type_) != type_ or not path.startswith(starts):
                raise Inexpressible(f"{path} is named by scale, so it must be a {starts[0][1:-1]} {type_}")
            paths[key] = path
    return paths


def _field_at(path: str, schema: Obj, user: str) -> Obj:
    """Return the schema at a JSONPath, or {} where it is free-form."""
    if not path.startswith("."):
        raise Inexpressible(f"{path} is named by {user}, and must start with a dot, as in .spec.replicas")
    for step in re.findall(r"\[.*?\]|(?:\\.|[^.\[])+", path):
        fields = schema.get("properties", {})
        if step.startswith("["):
            schema = schema.get("items", {})
        elif step in fields:
            schema = fields[step]
        elif fields and not schema.get(PRESERVE_UNKNOWN) and step != "*":
            fix = correction(step, fields) or "add the field"
            raise Inexpressible(f"{path} is named by {user}, but the model has no {step}; {fix}")
        else:
            schema = schema.get("additionalProperties", {})
    return schema
