"""Keeps a project's files in step with the webhooks in watches.yaml."""

import re
from collections.abc import Sequence
from typing import Any

from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.manifests import INJECT_CA, WEBHOOK_PORT, resource
from watchkeeper.project.project import Project
from watchkeeper.project.rules import Permissions
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.yaml_text import Document, KeyPath
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.webhook_manifests import WebhookManifests
from watchkeeper.webhooks.configurations import OPERATOR_LABEL, Names

_HEADER = "# Written by `operator generate manifests` from watches.yaml. Edit that instead.\n"
_DEFAULT = "config/default/kustomization.yaml"
_PLAIN_CERT_MANAGER = "deploy/cert_manager.yaml"
_POD = ("spec", "template", "spec")
_CERT_FOLDER = "/etc/webhook-certs"
_CERT_PATH_FLAG = f"--webhook-cert-path={_CERT_FOLDER}"
_CERT_MOUNT = {"name": "webhook-certs", "mountPath": _CERT_FOLDER, "readOnly": True}


def sync_webhooks(project: Project, watches: Sequence[Watch], cert_manager: bool | None) -> Permissions:
    """Return the permissions that the webhooks need. If `cert_manager` is None, the issuer stays."""
    if cert_manager is None:
        cert_manager = _uses_cert_manager(project)
    wanted = WebhookManifests(project.name, watches, project.kinds(), project.uses_kustomize, cert_manager)
    with project.editing(project.layout.deployment, "Deployment") as deployment:
        has_own_certificates = _sync_pod(deployment, wanted)
        selector = deployment.get("spec", "selector", "matchLabels")
    if project.uses_kustomize:
        _sync_kustomize(project, wanted, selector)
    else:
        objects = [wanted.service(selector), *wanted.configurations()]
        _sync_file(project, "deploy/webhooks.yaml", objects if wanted.needed else [])
        issuing = wanted.cert_manager_objects() if wanted.needed and cert_manager else []
        _sync_file(project, _PLAIN_CERT_MANAGER, issuing)
    _sync_conversions(project, wanted)
    return Permissions() if has_own_certificates else wanted.permissions()


def _uses_cert_manager(project: Project) -> bool:
    if not project.uses_kustomize:
        return project.files.exists(_PLAIN_CERT_MANAGER)
    return "../certmanager" in project.document(_DEFAULT).items("resources")


def _sync_file(project: Project, path: str, objects: list[Obj]) -> None:
    files = project.files
    is_ours = not files.exists(path) or files.read(path).startswith(_HEADER)
    if objects and not (is_ours or files.force):
        raise UserError(f"{path} is in the way of a generated file; move it, or merge it into watches.yaml")
    if not objects and is_ours:
        files.remove(path)
    elif objects and not (is_ours and _holds(project, path, objects)):
        files.write(path, _HEADER + dump(*objects))


def _holds(project: Project, path: str, objects: list[Obj]) -> bool:
    """A file that only a formatter or a comment has changed is up to date."""
    try:
        return load_documents(project.files.read(path), path) == objects
    except UserError:
        return False


def _sync_kustomize(project: Project, wanted: WebhookManifests, selector: Obj) -> None:
    service = "config/webhook/service.yaml"
    had_webhooks = project.files.exists(service) and project.files.read(service).startswith(_HEADER)
    if not (wanted.needed or had_webhooks):
        return
    spec = {"podSelector": {"matchLabels": selector}, "ingress": [{"ports": [{"port": WEBHOOK_PORT}]}]}
    policy = resource(
        "networking.k8s.io/v1", "NetworkPolicy", "allow-webhook-traffic", project.name, spec=spec
    )
    contents = {
        "webhook/service.yaml": [wanted.service(selector)],
        "webhook/manifests.yaml": wanted.configurations(),
        "certmanager/certificate.yaml": wanted.cert_manager_objects(),
        "network-policy/allow-webhook-traffic.yaml": [policy],
    }
    for path, objects in contents.items():
        folder, _, name = f"config/{path}".rpartition("/")
        _sync_file(project, f"config/{path}", objects if wanted.needed else [])
        _set_listed(project, f"{folder}/kustomization.yaml", name, wanted.needed and bool(objects))
    _set_listed(project, _DEFAULT, "../webhook", wanted.needed)
    _set_listed(project, _DEFAULT, "../certmanager", wanted.needed and wanted.cert_manager)


def _set_listed(project: Project, kustomization: str, entry: str, is_wanted: bool) -> None:
    if is_wanted and not project.files.exists(kustomization):
        project.files.create(kustomization, "resources: []\n")
    if project.files.exists(kustomization):
        with project.editing(kustomization) as document:
            _set_items(document, ["resources"], [entry] if is_wanted else [], [entry])


def _sync_pod(deployment: Document, wanted: WebhookManifests) -> bool:
    """Return whether the person mounts certificates of their own, which are then left alone."""
    names = [each.get("name") for each in deployment.items(*_POD, "containers")]
    container = (*_POD, "containers", next((i for i, name in enumerate(names) if name == "manager"), 0))
    ours = [wanted.managed_certs_flag, _CERT_PATH_FLAG]
    arguments = deployment.items(*container, "args")
    is_own = any(re.match(r"--webhook-cert-path\b", str(each)) and each not in ours for each in arguments)
    flag = _CERT_PATH_FLAG if wanted.cert_manager else wanted.managed_certs_flag
    _set_items(deployment, [*container, "args"], [flag] if wanted.needed and not is_own else [], ours)
    if not is_own:
        volume = {"name": _CERT_MOUNT["name"], "secret": {"secretName": Names(wanted.project).secret}}
        is_mounted = wanted.needed and wanted.cert_manager
        mounts, volumes = ([_CERT_MOUNT], [volume]) if is_mounted else ([], [])
        _set_items(deployment, [*container, "volumeMounts"], mounts, [_CERT_MOUNT])
        _set_items(deployment, [*_POD, "volumes"], volumes, [volume])
    if wanted.needed:
        if all(port.get("containerPort") != WEBHOOK_PORT for port in deployment.items(*container, "ports")):
            port = {"name": "webhook-server", "containerPort": WEBHOOK_PORT}
            deployment.append([*container, "ports"], [port])
        for owner in ((), ("spec", "template")):  # The selector stays, since it can't be changed.
            deployment.put([*owner, "metadata", "labels", OPERATOR_LABEL], wanted.project)
    return is_own


def _set_items(document: Document, path: KeyPath, wanted: list[Any], ours: list[Any]) -> None:
    """Make the list hold `wanted`, and nothing else of `ours`."""
    present = document.items(*path)
    for index in reversed(range(len(present))):
        if present[index] in ours and present[index] not in wanted:
            document.remove([*path, index])
    if missing := [item for item in wanted if item not in present]:
        document.append(path, missing)


def _sync_conversions(project: Project, wanted: WebhookManifests) -> None:
    conversions = {(gvk.group, gvk.kind): stanza for gvk, stanza in wanted.conversions().items()}
    annotation = ["metadata", "annotations", INJECT_CA]
    for path, crd in list(project.crd_files()):
        stanza = conversions.pop((crd["spec"]["group"], crd["spec"]["names"]["kind"]), None)
        with project.editing(path, CRD.kind, crd["metadata"]["name"]) as document:
            service = str(document.get("spec", "conversion", "webhook", "clientConfig", "service", "name"))
            if stanza:
                # A person who has certificates of their own writes the authority here.
                if authority := document.get("spec", "conversion", "webhook", "clientConfig", "caBundle"):
                    stanza["webhook"]["clientConfig"]["caBundle"] = authority
                document.put(["spec", "conversion"], stanza)
            elif service.startswith(f"{project.name}-"):
                document.remove(["spec", "conversion"])
            else:
                continue
            if stanza and wanted.cert_manager:
                document.put(annotation, wanted.ca_source)
            elif str(document.get(*annotation)).endswith(f"/{project.name}-serving-cert"):
                document.remove(annotation if len(document.get(*annotation[:2])) > 1 else annotation[:2])
    for group, kind in conversions:
        raise UserError(
            f"{kind} of {group} has a conversion webhook but no CRD; put it in {project.layout.crds}"
        )
