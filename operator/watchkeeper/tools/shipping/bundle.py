"""Writes an OLM bundle: manifests, metadata and a Dockerfile."""

import copy
import json
import re
from dataclasses import dataclass

from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.manifests import INJECT_CA
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import openshift
from watchkeeper.tools.shipping.related_images import related_images
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release, kustomized
from watchkeeper.tools.shipping.service_version import install_strategy, predecessor, service_version
from watchkeeper.tools.shipping.versions import checked_version, is_version, precedence

_MANIFESTS = "bundle/manifests"
_MARK = "# Written by `operator generate bundle`"
_HEADER = f"{_MARK}, which replaces any edit.\n"
_CSV_HEADER = f"{_MARK}, which keeps edits to descriptions, icon, links and the like.\n"
_CSV = "ClusterServiceVersion"
_FOR_OLM = "config/manifests"
# OLM wants a ClusterServiceVersion's name to be both an object's name and a label's value.
_CSV_NAME = re.compile(r"(?=.{1,63}$)[a-z0-9]+((-+|\.)[a-z0-9]+)*")
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
# The kinds that OLM installs from a bundle, as operator-registry lists them.
_INSTALLABLE = frozenset(
    {CRD.kind, "ClusterRole", "ClusterRoleBinding", "ConfigMap", "NetworkPolicy", "PodDisruptionBudget"}
    | {"PodMonitor", "PriorityClass", "PrometheusRule", "Role", "RoleBinding", "Secret", "Service"}
    | {"ServiceAccount", "ServiceMonitor", "VerticalPodAutoscaler"}
    | {"ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin", "ConsoleQuickStart", "ConsoleYAMLSample"}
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
    replaces: str | None = None  # A version or a bundle's name. If it is empty, nothing is replaced.


def write_bundle(project: Project, options: BundleOptions) -> None:
    release = Release.load(project, None, "default")
    release.set_image_or_default(options.image, project)
    files, package = project.files, options.package or project.name
    files.notes += openshift.conform(release)
    path = f"{_MANIFESTS}/{package}.clusterserviceversion.yaml"
    labels = _labels(project, package, options)
    earlier, for_olm = _read(project, path), kustomized(project, _FOR_OLM)
    version = checked_version(options.version or str((earlier.get("spec") or {}).get("version") or "0.0.1"))
    base = _base(project, package, for_olm) or earlier
    strategy, replaced = install_strategy(release)
    csv = service_version(base, package, version, release, strategy, project.samples())
    csv["spec"]["relatedImages"] = related_images(strategy, base.get("spec") or {}, files.notes)
    replaces = predecessor(package, version, base, earlier) if options.replaces is None else options.replaces
    _set_replaces(csv, package, replaces)
    if options.capabilities:
        csv["metadata"]["annotations"]["capabilities"] = options.capabilities

    manifests = {path: csv}
    for obj in (*release.objects, *_only_for_olm(project, release, for_olm)):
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


def _base(project: Project, package: str, for_olm: list[Obj]) -> Obj:
    """Return the ClusterServiceVersion that a person wrote, with kustomize's patches if it has any."""
    written = _read(project, f"{_FOR_OLM}/bases/{package}.clusterserviceversion.yaml")
    built = (obj for obj in for_olm if obj["kind"] == _CSV)
    return next((obj for obj in built if obj["metadata"]["name"].startswith(f"{package}.v")), written)


def _only_for_olm(project: Project, release: Release, for_olm: list[Obj]) -> list[Obj]:
    """Return what config/manifests adds to the manifests, apart from samples and operator-sdk's own files."""
    known = {(obj["kind"], obj["metadata"]["name"]) for obj in (*release.objects, *project.samples())}
    groups = {crd["spec"]["group"] for crd in release.of_kind(CRD.kind)} | {"scorecard.operatorframework.io"}
    added = (obj for obj in for_olm if (obj["kind"], obj["metadata"]["name"]) not in known)
    return [obj for obj in added if obj["kind"] != _CSV and GVK.of(obj).group not in groups]


def _set_replaces(csv: Obj, package: str, replaces: str | None) -> None:
    name, version = csv["metadata"]["name"], csv["spec"]["version"]
    if replaces and is_version(replaces):
        replaces = f"{package}.v{checked_version(replaces)}"
    for each in filter(None, (name, replaces)):
        if not _CSV_NAME.fullmatch(each) or not re.search(r"[.-]v?\d+\.\d+\.\d", each):
            raise UserError(
                f"{each!r} can't name a bundle; OLM wants PACKAGE.vVERSION, such as shop.v1.2.0, "
                "in at most 63 lower-case letters, digits, `-` and `.`"
            )
    previous = (replaces or "").removeprefix(f"{package}.v")
    if is_version(previous) and precedence(previous) >= precedence(version):
        raise UserError(
            f"{name} can't replace {replaces}, which is not older; give a higher --version, or --replaces"
        )
    if replaces:
        csv["spec"]["replaces"] = replaces
    else:
        csv["spec"].pop("replaces", None)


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
    found: Obj = project.document(path, _CSV).get()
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
