"""OpenShift's rules for an operator's pod and role, as they apply to a chart or a bundle."""

from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.project.rules import missing_rules, rule
from watchkeeper.tools.shipping.release import Release, all_containers

_FIXED_IDS = ("runAsUser", "runAsGroup", "fsGroup")


def conform(release: Release) -> list[str]:
    """Fill in what the manifests leave open and no operator can mind. Return notes on that and the rest."""
    notes = []
    if added := [*_restrict(release.deployment), *_allow_finalizers(release)]:
        notes.append(
            f"For OpenShift and the restricted profile, this is added to what the manifests have: "
            f"{'; '.join(added)}."
        )
    if advice := _advice(release.deployment):
        notes.append(f"To meet OpenShift's rules, change the Deployment: {'; '.join(advice)}.")
    return notes


def _restrict(deployment: Obj) -> list[str]:
    """A process that is not root has next to no use for what these take away."""
    pod = deployment["spec"]["template"]["spec"]
    added = []
    for container in all_containers(deployment):
        context = _context(pod, container)
        if context.get("runAsNonRoot") and not context.get("privileged"):
            wanted = {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            }
            if missing := {key: value for key, value in wanted.items() if key not in context}:
                container["securityContext"] = (container.get("securityContext") or {}) | missing
                added.append(f"{', '.join(missing)} in the container {container['name']}")
    return added


def _allow_finalizers(release: Release) -> list[str]:
    """An owner reference that blocks deletion takes `update` on the owner's finalizers."""
    added = []
    held = [each for role in release.own_roles() for each in role.get("rules") or ()]
    for crd in release.of_kind(CRD.kind):
        group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
        needed = missing_rules([rule(group, [f"{plural}/finalizers"], ["update"])], held)
        for role in release.own_roles() if needed else ():
            changes = [rule(group, [plural], [verb]) for verb in ("update", "patch")]
            if any(not missing_rules([change], role.get("rules") or ()) for change in changes):
                role["rules"] = [*role["rules"], *needed]
                added.append(f"update on {plural}/finalizers in {role['metadata']['name']}")
    return added


def _advice(deployment: Obj) -> list[str]:
    """Return the changes that only the author can make, since the image or the content may need otherwise."""
    pod = deployment["spec"]["template"]["spec"]
    advice = [f"remove {key}" for key in ("hostNetwork", "hostPID", "hostIPC") if pod.get(key)]
    advice += [f"remove the volume {each['name']}" for each in pod.get("volumes") or () if "hostPath" in each]
    for context in (_context(pod, container) for container in all_containers(deployment)):
        capabilities = context.get("capabilities") or {}
        is_met = {
            **{f"remove {key}": key not in context for key in _FIXED_IDS},
            "remove privileged": not context.get("privileged"),
            "set runAsNonRoot: true": context.get("runAsNonRoot"),
            "set allowPrivilegeEscalation: false": context.get("allowPrivilegeEscalation") is False,
            "drop ALL capabilities": "ALL" in (capabilities.get("drop") or ()),
            "add no capability but NET_BIND_SERVICE": {*(capabilities.get("add") or ())}
            <= {"NET_BIND_SERVICE"},
            "use the seccompProfile RuntimeDefault": context.get("seccompProfile")
            == {"type": "RuntimeDefault"},
            "set readOnlyRootFilesystem: true, with an emptyDir at /tmp": context.get(
                "readOnlyRootFilesystem"
            ),
        }
        advice += [change for change, met in is_met.items() if not met]
    return list(dict.fromkeys(advice))


def _context(pod: Obj, container: Obj) -> Obj:
    return (pod.get("securityContext") or {}) | (container.get("securityContext") or {})
