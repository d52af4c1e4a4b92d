"""Builds the ClusterServiceVersion that tells OLM how to run an operator."""

import copy
import json

from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.project.manifests import WEBHOOK_PORT, from_field
from watchkeeper.project.roles import BINDING_KINDS, ROLE_KINDS, binds, bound_accounts
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release, operator_container, webhook_services
from watchkeeper.tools.shipping.versions import precedence

_TARGET_NAMESPACES = "metadata.annotations['olm.targetNamespaces']"
_CERT_PATH, _OLM_CERTIFICATES = "--webhook-cert-path", "/tmp/k8s-webhook-server/serving-certs"
_INSTALL_MODES = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
_DESCRIPTORS = ("specDescriptors", "statusDescriptors", "actionDescriptors")
_DESCRIPTOR_FIELDS = ("path", "displayName", "description", "x-descriptors", "value")
_WEBHOOK_FIELDS = (
    *("admissionReviewVersions", "failurePolicy", "matchPolicy", "objectSelector", "reinvocationPolicy"),
    *("rules", "sideEffects", "timeoutSeconds"),
)


def install_strategy(release: Release) -> tuple[Obj, list[Obj]]:
    """Return how OLM installs the operator, and the objects that this takes the place of."""
    deployment = copy.deepcopy(release.deployment)
    account = release.account
    services = {service["name"] for obj in release.objects for service in webhook_services(obj)}
    replaced = [release.deployment]
    replaced += [obj for obj in release.of_kind("ServiceAccount") if obj["metadata"]["name"] == account]
    replaced += [obj for obj in release.of_kind("Service") if obj["metadata"]["name"] in services]
    rules: dict[str, list[Obj]] = {kind: [] for kind in BINDING_KINDS}
    for binding in release.of_kind(*BINDING_KINDS):
        is_ours = any(each.get("name") == account for each in bound_accounts(binding))
        for role in release.of_kind(*ROLE_KINDS):
            if is_ours and binds(binding, role["kind"], role["metadata"]["name"]):
                rules[binding["kind"]] += role.get("rules") or ()
                replaced += [binding, role]

    _adapt_pod(deployment, has_webhooks=bool(services))
    entry = {"name": deployment["metadata"]["name"], "label": deployment["metadata"].get("labels") or {}}
    spec: Obj = {"deployments": [entry | {"spec": deployment["spec"]}]}
    for key, kind in (("permissions", "RoleBinding"), ("clusterPermissions", "ClusterRoleBinding")):
        if rules[kind]:
            spec[key] = [{"serviceAccountName": account, "rules": rules[kind]}]
    return {"strategy": "deployment", "spec": spec}, replaced


def _adapt_pod(deployment: Obj, *, has_webhooks: bool) -> None:
    """OLM chooses the namespaces to watch, and issues and mounts the webhooks' certificate."""
    container = operator_container(deployment)
    others = [each for each in container.get("env") or () if each.get("name") != "WATCH_NAMESPACE"]
    container["env"] = [from_field("WATCH_NAMESPACE", _TARGET_NAMESPACES), *others]
    if not has_webhooks:
        return
    pod, arguments = deployment["spec"]["template"]["spec"], container.get("args") or []
    folders = {each.partition("=")[2] for each in arguments if each.startswith(f"{_CERT_PATH}=")}
    names = {mount["name"] for mount in container.get("volumeMounts") or () if mount["mountPath"] in folders}
    for holder, key in ((container, "volumeMounts"), (pod, "volumes")):
        holder[key] = [each for each in holder.get(key) or () if each["name"] not in names]
    kept = [each for each in arguments if not each.startswith((f"{_CERT_PATH}=", "--webhook-managed-certs="))]
    container["args"] = [*kept, f"{_CERT_PATH}={_OLM_CERTIFICATES}"]


def service_version(
    base: Obj, package: str, version: str, release: Release, strategy: Obj, samples: list[Obj]
) -> Obj:
    """Return `base`, which holds what the user wrote, with all that follows from the project."""
    crds, written = release.of_kind(CRD.kind), base.get("spec") or {}
    groups = {crd["spec"]["group"] for crd in crds}
    examples = [sample for sample in samples if sample["apiVersion"].partition("/")[0] in groups]
    annotations = {"capabilities": "Basic Install"} | ((base.get("metadata") or {}).get("annotations") or {})
    annotations["alm-examples"] = json.dumps(examples, indent=2, ensure_ascii=False)
    annotations["containerImage"] = operator_container(release.deployment)["image"]
    title = package.replace("-", " ").title()
    kinds = ", ".join(crd["spec"]["names"]["kind"] for crd in crds)
    definitions = written.get("customresourcedefinitions") or {}
    webhooks = _webhooks(release)
    spec = {
        "displayName": title,
        "description": f"Manages {kinds} resources." if kinds else title,
        "provider": {"name": title},
        "maturity": "alpha",
        **written,
        "version": version,
        "customresourcedefinitions": definitions | {"owned": _owned(crds, definitions.get("owned") or [])},
        "installModes": _install_modes(written.get("installModes") or [], webhooks),
        "install": strategy,
        "webhookdefinitions": webhooks,
    }
    if "icon" in spec:  # operator-sdk's base has an empty one, and the schema wants both fields.
        spec["icon"] = [each for each in spec["icon"] or () if each.get("base64data")]
    if not webhooks:
        del spec["webhookdefinitions"]
    metadata = (base.get("metadata") or {}) | {"name": f"{package}.v{version}", "annotations": annotations}
    head = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion"}
    return head | {"metadata": metadata, "spec": spec}


def predecessor(package: str, version: str, base: Obj, earlier: Obj) -> str | None:
    """Return the name of the bundle that this one replaces. `earlier` is the one on disk."""
    written = base.get("spec") or {}
    if base is not earlier and written.get("replaces") and written.get("version") in (None, "0.0.0", version):
        return str(written["replaces"])
    for spec in (earlier.get("spec") or {}, written):
        if (previous := str(spec.get("version") or "0.0.0")) == version:
            return spec.get("replaces")
        if previous != "0.0.0":
            return f"{package}.v{previous}" if precedence(previous) < precedence(version) else None
    return None


def _owned(crds: list[Obj], written: list[Obj]) -> list[Obj]:
    described = {(each.get("name"), each.get("version")): each for each in written}
    owned = []
    for crd in crds:
        name, kind = crd["metadata"]["name"], crd["spec"]["names"]["kind"]
        for version in crd["spec"]["versions"]:
            schema = (version.get("schema") or {}).get("openAPIV3Schema") or {}
            text = {"displayName": kind, "description": schema.get("description") or f"A {kind} resource."}
            identity = {"name": name, "version": version["name"], "kind": kind}
            entry = identity | text | described.get((name, version["name"]), {}) | identity
            owned.append(entry | {key: _descriptors(entry[key]) for key in _DESCRIPTORS if key in entry})
    return owned


def _descriptors(written: list[Obj] | None) -> list[Obj]:
    """operator-sdk drops the fields that OLM doesn't know, so bases that were written for it have some."""
    return [{key: each[key] for key in each if key in _DESCRIPTOR_FIELDS} for each in written or ()]


def _install_modes(written: list[Obj], webhooks: list[Obj]) -> list[Obj]:
    # A CRD has one conversion webhook for the whole cluster, so OLM allows only one such operator.
    has_conversion = any(hook["type"] == "ConversionWebhook" for hook in webhooks)
    chosen = {mode.get("type"): mode.get("supported") for mode in written}
    if has_conversion:
        chosen = {mode: mode == "AllNamespaces" for mode in _INSTALL_MODES}
    return [{"type": mode, "supported": bool(chosen.get(mode, True))} for mode in _INSTALL_MODES]


def _webhooks(release: Release) -> list[Obj]:
    server = {"deploymentName": release.deployment["metadata"]["name"], "containerPort": 443}
    server["targetPort"] = WEBHOOK_PORT
    definitions = []
    for configuration in release.of_kind(*WEBHOOK_KINDS):
        kind = configuration["kind"].replace("WebhookConfiguration", "AdmissionWebhook")
        for hook in configuration.get("webhooks") or ():
            path = ((hook.get("clientConfig") or {}).get("service") or {}).get("path", "/")
            fields = {key: hook[key] for key in _WEBHOOK_FIELDS if key in hook}
            head = {"type": kind, "generateName": hook["name"], "webhookPath": path}
            definitions.append(head | server | fields)
    for crd in release.of_kind(CRD.kind):
        for service in webhook_services(crd):
            name, path = crd["metadata"]["name"], service.get("path", "/")
            head = {"type": "ConversionWebhook", "generateName": f"c{name}", "webhookPath": path}
            fields = {"conversionCRDs": [name], "admissionReviewVersions": ["v1"], "sideEffects": "None"}
            definitions.append(head | server | fields)
    return definitions
