"""Writes an OLM bundle: manifests, metadata and a Dockerfile."""

import copy
import json
import re
from dataclasses import dataclass

from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.manifests import INJECT_CA
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release
from watchkeeper.tools.shipping.service_version import install_strategy, service_version

_MANIFESTS = "bundle/manifests"
_MARK = "# Written by `operator generate bundle`"
_HEADER = f"{_MARK}, which replaces any edit.\n"
_CSV_HEADER = f"{_MARK}, which keeps edits to descriptions, icon, links and the like.\n"
_SEMVER = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[a-z0-9]+([.-][a-z0-9]+)*)?", re.ASCII)
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
# The kinds that OLM installs from a bundle.
_INSTALLABLE = frozenset(
    {CRD.kind, "ClusterRole", "ClusterRoleBinding", "ConfigMap", "NetworkPolicy", "PodDisruptionBudget"}
    | {"PodMonitor", "PriorityClass", "PrometheusRule", "Role", "RoleBinding", "Secret", "Service"}
    | {"ServiceAccount", "ServiceMonitor", "VerticalPodAutoscaler"}
)
# OLM makes its own of these.
_MADE_BY_OLM = frozenset({"Namespace", "Issuer", "Certificate", *WEBHOOK_KINDS})


@dataclass(frozen=True)
class BundleOptions:
    image: str | None = None
    version: str | None = None
    package: str | None = None
    channels: tuple[str, ...] = ()
    default_channel: str | None = None
    capabilities: str | None = None


def write_bundle(project: Project, options: BundleOptions) -> None:
    release = Release.load(project, None, "default")
    try:
        release.set_image(options.image)
    except UserError:  # The Deployment has only a placeholder.
        release.set_image(image := f"{project.name}:latest")
        project.files.notes.append(f"The bundle runs the image {image}; name another with --image.")
    files, package = project.files, options.package or project.name
    path = f"{_MANIFESTS}/{package}.clusterserviceversion.yaml"
    labels = _labels(project, package, options)
    earlier = _read(project, path)
    previous = str((earlier.get("spec") or {}).get("version") or "0.0.1")
    version = (options.version or previous).removeprefix("v")
    if not _SEMVER.fullmatch(version):
        raise UserError(f"{version!r} is not a semantic version; give one such as 0.1.0 or 1.0.0-rc.1")
    base = _read(project, f"config/manifests/bases/{package}.clusterserviceversion.yaml") or earlier
    strategy, replaced = install_strategy(release)
    csv = service_version(base, package, version, release, strategy, project.samples())
    if options.capabilities:
        csv["metadata"]["annotations"]["capabilities"] = options.capabilities

    manifests = {path: csv}
    for obj in release.objects:
        if obj in replaced or obj["kind"] in _MADE_BY_OLM:
            continue
        if obj["kind"] in _INSTALLABLE:
            manifests[_path(obj)] = _for_bundle(obj)
        else:
            files.notes.append(
                f"{obj['kind']} {obj['metadata']['name']} is left out: OLM can't install that kind."
            )
    for stale in set(files.listing(_MANIFESTS)) - manifests.keys():
        if files.read(stale).startswith(_MARK):
            files.remove(stale)
    for target, obj in manifests.items():
        files.write(target, (_CSV_HEADER if obj is csv else _HEADER) + dump(obj))
    files.write("bundle/metadata/annotations.yaml", dump({"annotations": labels}))
    _write_dockerfile(project, labels)
    hooks = [hook for obj in release.of_kind(*WEBHOOK_KINDS) for hook in obj.get("webhooks") or ()]
    if any(hook.get("namespaceSelector") or hook.get("matchConditions") for hook in hooks):
        files.notes.append(
            "OLM calls webhooks for the namespaces of the OperatorGroup, and has no place for their "
            "namespaceSelector or matchConditions."
        )


def _write_dockerfile(project: Project, labels: dict[str, str]) -> None:
    """Set the labels and add the missing lines. Lines that the user wrote stay."""
    files, path = project.files, "bundle.Dockerfile"
    lines = files.read(path).splitlines() if files.exists(path) else ["FROM scratch", ""]
    for name, value in labels.items():
        label, pattern = f"LABEL {name}={json.dumps(value)}", rf'LABEL {re.escape(name)}=("[^"]*"|\S*) *'
        lines = [label if re.fullmatch(pattern, line) else line for line in lines]
        lines += [] if label in lines else [label]
    folders = ["manifests", "metadata", *(["tests"] if (files.root / "bundle/tests").is_dir() else [])]
    if missing := [name for name in folders if not any(f" bundle/{name}" in line for line in lines)]:
        lines += ["", *(f"COPY bundle/{name} /{name}/" for name in missing)]
    files.write(path, "\n".join([*lines, ""]))


def _read(project: Project, path: str) -> Obj:
    if not project.files.exists(path):
        return {}
    found: Obj = project.document(path, "ClusterServiceVersion").get()
    return found


def _labels(project: Project, package: str, options: BundleOptions) -> dict[str, str]:
    """Return the bundle's annotations. Those that were there stay, unless an option says otherwise."""
    path, prefix = "bundle/metadata/annotations.yaml", "operators.operatorframework.io.bundle"
    earlier = (project.document(path).get("annotations") if project.files.exists(path) else None) or {}
    channels = options.channels or str(earlier.get(f"{prefix}.channels.v1") or "alpha").split(",")
    default = earlier.get(f"{prefix}.channel.default.v1")
    default = options.default_channel or (default if default in channels else channels[0])
    for name in (package, *channels):
        if not _NAME.fullmatch(name):
            raise UserError(f"{name!r} can't name a package or channel; use letters, digits, `-` and `.`")
    if default not in channels:
        raise UserError(
            f"the default channel {default!r} is not among {', '.join(channels)}; add it to --channels"
        )
    return {str(name): str(value) for name, value in earlier.items()} | {
        f"{prefix}.mediatype.v1": "registry+v1",
        f"{prefix}.manifests.v1": "manifests/",
        f"{prefix}.metadata.v1": "metadata/",
        f"{prefix}.package.v1": package,
        f"{prefix}.channels.v1": ",".join(channels),
        f"{prefix}.channel.default.v1": str(default),
    }


def _path(obj: Obj) -> str:
    if obj["kind"] == CRD.kind:
        return f"{_MANIFESTS}/{obj['spec']['group']}_{obj['spec']['names']['plural']}.yaml"
    api_version = obj["apiVersion"].replace("/", "_")
    return f"{_MANIFESTS}/{obj['metadata']['name']}_{api_version}_{obj['kind'].lower()}.yaml"


def _for_bundle(obj: Obj) -> Obj:
    obj = copy.deepcopy(obj)
    obj["metadata"].pop("namespace", None)
    (obj["metadata"].get("annotations") or {}).pop(INJECT_CA, None)
    return obj
