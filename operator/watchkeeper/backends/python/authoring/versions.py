"""One version of a CRD, from one resource class."""

import inspect
import re

from watchkeeper.api.model import validations_of
from watchkeeper.api.resource import Column, Scale
from watchkeeper.backends.python.authoring.json_schema import json_schema
from watchkeeper.backends.python.authoring.structural import Detail, Inexpressible, structural
from watchkeeper.backends.python.program import ResourceClass
from watchkeeper.controller.annotations import RECORD_FIELD
from watchkeeper.kube.crds import PRESERVE_UNKNOWN, VALIDATIONS
from watchkeeper.kube.objects import Obj
from watchkeeper.project.manifests import free_form, resource_schema
from watchkeeper.project.watches.problems import nearest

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
    RECORD_FIELD: free_form("The last runs, for `operator explain`."),
}


def version_of(cls: ResourceClass, name: str, *, storage: bool, has_ready: bool, detail: Detail) -> Obj:
    """Raises Inexpressible."""
    definition, schema = cls.__definition__, _schema(cls, detail)
    version: Obj = {"name": name, "served": definition.served, "storage": storage}
    if definition.deprecated is not None:
        version |= {"deprecated": True, "deprecationWarning": definition.deprecated}
    taken = {column.name.lower() for column in definition.columns}
    usual = [each for each in ([_READY, _AGE] if has_ready else [_AGE]) if each.name.lower() not in taken]
    version["additionalPrinterColumns"] = [_column(each, schema) for each in (*definition.columns, *usual)]
    version["subresources"] = {"status": {}}
    if definition.scale:
        version["subresources"]["scale"] = _scale(definition.scale, schema)
    return version | {"schema": {"openAPIV3Schema": schema}}


def _schema(cls: ResourceClass, detail: Detail) -> Obj:
    spec = structural(json_schema(cls.__definition__.spec), "spec", detail)
    status = structural(json_schema(cls.__definition__.status), "status", detail)
    for part, converted in (("spec", spec), ("status", status)):
        if converted.get("type") != "object":
            raise Inexpressible(f"{part} must be a model or a dict")
    if status.pop("additionalProperties", None):  # It may not stand beside `properties`.
        status[PRESERVE_UNKNOWN] = True
    status["properties"] = status.get("properties", {}) | _MANAGED_STATUS
    schema: Obj = {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
    schema |= resource_schema(spec, status)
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
    return {"name": column.name, "type": type_, "jsonPath": column.path} | {
        key: value for key, value in optional.items() if value
    }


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
            fix = f"did you mean {close}?" if (close := nearest(step, fields)) else "add the field"
            raise Inexpressible(f"{path} is named by {user}, but the model has no {step}; {fix}")
        else:
            schema = schema.get("additionalProperties", {})
    return schema
