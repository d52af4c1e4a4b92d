"""Works out the files of the chart."""

import json
import re
from collections import defaultdict

from watchkeeper.backends.authoring import declared_permissions
from watchkeeper.kube.kinds import Kinds, plural_of
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, annotations, labels, with_metadata
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.pod import Pod
from watchkeeper.project.project import Project
from watchkeeper.project.roles import BINDING_KINDS, ROLE_KINDS
from watchkeeper.project.rules import READ, metrics_rules, rule, runtime_permissions
from watchkeeper.project.templating import Templates
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping.chart import deployment, monitoring
from watchkeeper.tools.shipping.chart.access import Access
from watchkeeper.tools.shipping.chart.template import (
    OWN_NAMESPACE,
    Block,
    Value,
    When,
    action,
    documents,
    literal,
)
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release, webhook_clients
from watchkeeper.webhooks.configurations import NAMESPACE_LABEL

MARK = "Written by `operator generate chart`"
_NOTICE = f"{MARK}, which replaces any edit. Remove this line to make the file yours."
_TEMPLATES = Templates(__package__)
_KEEP = {"helm.sh/resource-policy": "keep"}
_EMPTY_BUNDLES = ("", "Cg==")  # Older scaffolds have a line break as the placeholder.


def chart_files(project: Project, release: Release, name: str) -> dict[str, str]:
    """Return the text of each file but Chart.yaml, by its path in the chart."""
    pod = deployment.pod_of(project, release)
    watched = deployment.watched_namespaces(pod)
    elects = deployment.ensure_election(release, pod, name)
    optional = monitoring.optional_monitoring(project, release, pod, name)
    for obj in (*release.objects, *optional):
        _tidy(obj)
    access = _access(project, release, pod)
    watches_all = not watched and access.reaches_all_namespaces
    values: Obj = deployment.default_values(release.deployment) | {
        "watchNamespaces": [] if watched == [OWN_NAMESPACE] else watched,
        "watchAllNamespaces": watches_all,
    }
    if not elects:
        values["replicas"] = min(values["replicas"], 1)
        release.deployment["spec"]["strategy"] = {"type": "Recreate"}
    project.files.notes += _notes(release, access, watches_all=watches_all, elects=elects)

    templates = _templates(release, optional, pod, name)
    heading = f'{{{{- $watched := include "{name}.watched" $ | splitList "," | compact }}}}\n'
    templates["rbac.yaml"] = heading + access.template(watches_all=watches_all)
    facts = {"name": name, "has_monitoring": "monitoring.yaml" in templates, "elects": elects}
    templates |= {path: _TEMPLATES.render(path, **facts) for path in ("_helpers.tpl", "NOTES.txt")}
    shown = {key: dump({key: value}).rstrip() for key, value in values.items()}
    schema = {"$comment": _NOTICE} | json.loads(_TEMPLATES.render("values.schema.json", **facts))
    return {
        "values.yaml": f"# {_NOTICE}\n" + _TEMPLATES.render("values.yaml", shown=shown, **facts),
        "values.schema.json": json.dumps(schema, indent=2) + "\n",
        **{f"templates/{path}": f"{{{{- /* {_NOTICE} */}}}}\n{text}" for path, text in templates.items()},
    }


def _templates(release: Release, optional: list[Obj], pod: Pod, name: str) -> dict[str, str]:
    texts = defaultdict[str, str](str)
    for obj in (*release.objects, *optional):
        gvk = GVK.of(obj)
        if obj in optional or monitoring.is_monitoring(obj):
            text = documents(_with_monitoring_labels(obj))
            texts["monitoring.yaml"] += action(f'if include "{name}.monitored" $', text)
        elif gvk.kind == CRD.kind:  # Helm never upgrades what is in its own folder crds/.
            text = action("if $.Values.crds.enabled", documents(_kept(obj)))
            texts[f"crds/{_file_name(obj['metadata']['name'])}"] = text
        elif gvk.kind == NAMESPACE.kind:
            if obj["metadata"]["name"] != OWN_NAMESPACE:  # The release's own must be there before it.
                texts["namespace.yaml"] += documents(_kept(obj))
        elif gvk.kind in WEBHOOK_KINDS:
            texts["webhooks.yaml"] += documents(_for_watched_namespaces(obj))
        elif obj is release.deployment:
            texts["deployment.yaml"] += documents(deployment.with_values(obj, pod, name))
        elif gvk.group.endswith(".openshift.io"):
            is_served = f"$.Capabilities.APIVersions.Has {literal(f'{gvk.api_version}/{gvk.kind}')}"
            texts["openshift.yaml"] += action(f"if {is_served}", documents(obj))
        elif gvk.kind not in (*ROLE_KINDS, *BINDING_KINDS):
            texts[_file_name(gvk.kind)] += documents(obj)
    return texts


def _access(project: Project, release: Release, pod: Pod) -> Access:
    other_crds = [obj for obj in project.prerequisites() if obj["kind"] == CRD.kind]
    crds = release.of_kind(CRD.kind)
    kinds = Kinds([*other_crds, *crds])
    for_flags = _rules_for_flags(release, pod)
    try:
        watches = project.watches()
        needed = runtime_permissions(watches, kinds) + declared_permissions(watches, kinds)
    except UserError as error:  # Roles and charts may be put in place only when the image is built.
        project.files.notes.append(
            "Rules that watches.yaml needs in every namespace may be confined by the value watchNamespaces, "
            f"since the file can't be read here: {error}"
        )
        is_cluster_scoped = any(crd["spec"].get("scope") == "Cluster" for crd in crds)
        return Access(release, other_crds, for_flags, is_cluster_scoped)
    is_cluster_scoped = any(watch.steps and not kinds[watch.gvk].namespaced for watch in watches)
    return Access(release, other_crds, for_flags + needed.cluster, is_cluster_scoped)


def _rules_for_flags(release: Release, pod: Pod) -> list[Obj]:
    rules = metrics_rules() if deployment.is_on(pod, "--metrics-require-rbac") else []
    for obj in release.objects if pod.flag("--webhook-managed-certs") else ():
        if webhook_clients(obj):
            gvk = GVK.of(obj)
            rules.append(rule(gvk.group, [plural_of(gvk.kind)], (*READ, "patch"), [obj["metadata"]["name"]]))
    return rules


def _notes(release: Release, access: Access, *, watches_all: bool, elects: bool) -> list[str]:
    notes = []
    if not elects:
        notes.append(
            "The chart allows only one replica, since the operator starts through a command that may not "
            "pass --leader-elect on; add that flag to the command."
        )
    if watches_all and access.has_cluster_scoped_resources:
        notes.append(
            "The operator keeps its ClusterRole when the value watchNamespaces is set, since it handles a "
            "cluster-scoped kind, whose children may be in any namespace."
        )
    if watches_all and (guesses := access.guesses()):
        notes.append(
            f"When the value watchNamespaces is set, the rules for {', '.join(guesses)} hold only in "
            "namespaces. If one is cluster-scoped, name it in the role and put its CRD in tests/crds/."
        )
    if any(GVK.of(obj).group == "cert-manager.io" for obj in release.objects):
        notes.append("The chart needs cert-manager in the cluster, as the manifests do.")
    return notes


def _tidy(obj: Obj) -> None:
    """Take out what others set in the cluster, and what an upgrade would therefore undo."""
    obj.pop("status", None)
    labels(obj).pop("app.kubernetes.io/managed-by", None)
    if not Kinds()[GVK.of(obj)].namespaced:
        obj["metadata"].pop("namespace", None)
    for config in webhook_clients(obj):
        if config.get("caBundle") in _EMPTY_BUNDLES:
            del config["caBundle"]


def _kept(obj: Obj) -> Obj:
    return with_metadata(obj, annotations=annotations(obj) | _KEEP)


def _with_monitoring_labels(obj: Obj) -> Obj:
    """A Prometheus often takes only the monitors and rules that have a certain label."""
    if not monitoring.is_monitoring(obj):
        return obj
    written = " ".join(literal(str(part)) for pair in labels(obj).items() for part in pair)
    merged = f"(mergeOverwrite (dict {written}) ($.Values.monitoring.labels | default dict))"
    return with_metadata(obj, labels=Block(merged))


def _for_watched_namespaces(configuration: Obj) -> Obj:
    """In other namespaces, a webhook would lack the permissions for its own calls."""
    named = {"key": NAMESPACE_LABEL, "operator": "In", "values": Value("toJson $.Values.watchNamespaces")}
    hooks = []
    for hook in configuration.get("webhooks") or ():
        selector = hook.get("namespaceSelector") or {}
        expressions = [*(selector.get("matchExpressions") or ()), When("$.Values.watchNamespaces", named)]
        hooks.append(hook | {"namespaceSelector": selector | {"matchExpressions": expressions}})
    return configuration | {"webhooks": hooks}


def _file_name(name: str) -> str:
    return re.sub(r"[^a-z0-9.-]", "-", name.lower()) + ".yaml"
