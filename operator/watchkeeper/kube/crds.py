"""Make CRDs as they are found in projects acceptable to a current API server."""

import copy
from typing import Any

from watchkeeper.kube.objects import CRD, Obj, without

VALIDATIONS = "x-kubernetes-validations"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"


def as_v1(crd: Obj) -> Obj:
    """Convert a v1beta1 CRD, which no cluster has served since Kubernetes 1.22, keeping its meaning."""
    if crd["apiVersion"] != "apiextensions.k8s.io/v1beta1":
        return crd
    spec = copy.deepcopy(crd["spec"])
    only_version = {"name": spec.pop("version", None), "served": True, "storage": True}
    shared = {
        "schema": spec.pop("validation", None),
        "subresources": spec.pop("subresources", None),
        "additionalPrinterColumns": spec.pop("additionalPrinterColumns", None),
    }
    keeps_unknown = spec.pop("preserveUnknownFields", True)
    spec["versions"] = [
        _version_as_v1({key: value for key, value in shared.items() if value} | version, keeps_unknown)
        for version in spec.get("versions") or [only_version]
    ]
    spec.setdefault("scope", "Namespaced")
    conversion = spec.get("conversion") or {}
    if "webhookClientConfig" in conversion:
        conversion["webhook"] = {
            "clientConfig": conversion.pop("webhookClientConfig"),
            "conversionReviewVersions": conversion.pop("conversionReviewVersions", ["v1beta1"]),
        }
    return {"apiVersion": CRD.api_version, "kind": CRD.kind, "metadata": crd["metadata"], "spec": spec}


def without_service_conversion(crd: Obj) -> Obj:
    """Drop a conversion webhook that is behind a Service: no pod will ever answer there in the sandbox."""
    match crd["spec"]:  # Any other shape is left for the API server to judge.
        case {"conversion": {"webhook": {"clientConfig": {"service": _}}}}:
            return crd | {"spec": without(crd["spec"], "conversion")}
    return crd


def _version_as_v1(version: Obj, keeps_unknown: bool) -> Obj:
    version = copy.deepcopy(version)
    schema = (version.get("schema") or {}).get("openAPIV3Schema") or {}
    schema["type"] = "object"
    if keeps_unknown:
        _make_structural(schema)
    if "metadata" in schema.get("properties", ()):
        schema["properties"]["metadata"] = {"type": "object"}
    version["schema"] = {"openAPIV3Schema": schema}
    for column in version.get("additionalPrinterColumns") or ():
        if "JSONPath" in column:
            column["jsonPath"] = column.pop("JSONPath")
    return version


def _make_structural(schema: Any) -> None:
    """Give each level the type that v1 demands, and keep unknown fields as v1beta1 did."""
    if not isinstance(schema, dict):
        return
    if "properties" in schema:
        schema.setdefault("type", "object")
    if "items" in schema:
        schema.setdefault("type", "array")
    if schema.get("type") == "array":
        schema.setdefault("items", {})
    if schema.get("type", "object") == "object" and not schema.get(INT_OR_STRING):
        schema[PRESERVE_UNKNOWN] = True
    properties = schema.get("properties") or {}
    for child in (*properties.values(), schema.get("items"), schema.get("additionalProperties")):
        _make_structural(child)
