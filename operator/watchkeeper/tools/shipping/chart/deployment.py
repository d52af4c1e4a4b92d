"""The operator's Deployment in a chart, and the values that it takes."""

import copy
import posixpath
import re
from dataclasses import replace

from watchkeeper.kube.objects import Obj
from watchkeeper.project import manifests
from watchkeeper.project.pod import Pod
from watchkeeper.project.project import Project
from watchkeeper.project.roles import ROLE
from watchkeeper.project.rules import leader_election_rules, missing_rules
from watchkeeper.tools.shipping.chart.template import OWN_NAMESPACE, Block, Value
from watchkeeper.tools.shipping.release import Release, all_containers, operator_container

_PROGRAMS = ("operator", "ansible-operator", "helm-operator")
_NAMESPACE_FLAGS = ("--namespace", "--watch-namespace", "-n")
_ELECTION_FLAGS = ("--leader-elect", "--enable-leader-election", "--sharded")
_ELECTS = re.compile(rf"(?<!\S)({'|'.join(_ELECTION_FLAGS)})(=true)?(?!\S)", re.IGNORECASE)
# Each value that is a field of the pod, with the field and what stands for its absence.
_POD_VALUES: dict[str, tuple[str, object]] = {
    "imagePullSecrets": ("imagePullSecrets", []),
    "podSecurityContext": ("securityContext", {}),
    "nodeSelector": ("nodeSelector", {}),
    "tolerations": ("tolerations", []),
    "affinity": ("affinity", {}),
}


def pod_of(project: Project, release: Release) -> Pod:
    """Return the operator's container, with the variables that hold its namespace filled in."""
    maps = {obj["metadata"]["name"]: obj.get("data") or {} for obj in release.of_kind("ConfigMap")}
    pod = Pod(None, operator_container(release.deployment), maps, project.image())
    # If only the cluster knows what to watch, the narrowest choice is the safe one.
    own = {*pod.namespace_variables, *({"WATCH_NAMESPACE"} & {*pod.unknown_variables})}
    env = [
        {"name": each["name"], "value": OWN_NAMESPACE} if each["name"] in own else each
        for each in pod.container.get("env") or ()
    ]
    return replace(pod, container=pod.container | {"env": env})


def watched_namespaces(pod: Pod) -> list[str]:
    """Return those that the manifests name. With none, the operator watches all."""
    variable = pod.variables(OWN_NAMESPACE).get("WATCH_NAMESPACE", "")
    chosen = next(filter(None, map(pod.flag, _NAMESPACE_FLAGS)), variable)
    return list(dict.fromkeys(name for part in chosen.split(",") if (name := part.strip())))


def ensure_election(release: Release, pod: Pod, name: str) -> bool:
    """Turn leader election on, and return whether it is. One replica needs it too, while it is replaced."""
    container = operator_container(release.deployment)
    image = None if container.get("command") else pod.dockerfile
    if image and (entry := image.last("ENTRYPOINT")) and not entry.value.lstrip().startswith("["):
        return bool(_ELECTS.search(entry.value))  # In this form, it ignores the container's arguments.
    if _ELECTS.search(" ".join(pod.arguments)):
        return True
    program = _before_flags(pod.arguments)
    if program and not any(posixpath.basename(word) in _PROGRAMS for word in program):
        return False  # A script may not pass a flag on.
    given = _arguments(container, pod)
    container["args"] = [each for each in given if str(each).partition("=")[0] not in _ELECTION_FLAGS[:2]]
    container["args"].append("--leader-elect")
    if not pod.flag("--leader-election-id") and not pod.variables("").get("OPERATOR_NAME"):
        container["args"].append(f"--leader-election-id={name}")
    held = [each for role in release.own_roles() for each in role.get("rules") or ()]
    if rules := missing_rules(leader_election_rules(), held):
        role = f"{name}-leader-election"
        for obj in (
            manifests.role(ROLE, role, name, rules),
            manifests.binding(ROLE, role, role, name, release.account),
        ):
            obj["metadata"]["namespace"] = OWN_NAMESPACE
            release.objects.append(obj)
    return True


def default_values(deployment: Obj) -> Obj:
    container, pod = operator_container(deployment), deployment["spec"]["template"]["spec"]
    repository, tag = _split(container["image"])
    usual_policy = "Always" if tag == "latest" else "IfNotPresent"
    policy = container.get("imagePullPolicy") or usual_policy
    return {
        "image": {"repository": repository, "tag": tag, "pullPolicy": policy},
        "replicas": deployment["spec"].get("replicas", 1),
        "resources": container.get("resources") or {},
        **{value: pod.get(field) or empty for value, (field, empty) in _POD_VALUES.items()},
    }


def with_values(deployment: Obj, written: Pod, name: str) -> Obj:
    deployment = copy.deepcopy(deployment)
    container, pod = operator_container(deployment), deployment["spec"]["template"]["spec"]
    for each in [each for each in all_containers(deployment) if each.get("image") == container["image"]]:
        each["image"] = Value(f'include "{name}.image" $ | quote')
        each["imagePullPolicy"] = Value("$.Values.image.pullPolicy | quote")
    deployment["spec"]["replicas"] = Value("int $.Values.replicas")
    container["resources"] = Block("$.Values.resources")
    pod |= {field: Block(f"$.Values.{value}") for value, (field, _) in _POD_VALUES.items()}
    others = [each for each in container.get("env") or () if each["name"] != "WATCH_NAMESPACE"]
    watched = {"name": "WATCH_NAMESPACE", "value": Value(f'include "{name}.watched" $ | quote')}
    container["env"] = [watched, *others]
    if any(written.flag(flag) is not None for flag in _NAMESPACE_FLAGS):
        # A flag beats the variable, and the last flag beats the others.
        container["args"] = [*_arguments(container, written), "--namespace=$(WATCH_NAMESPACE)"]
    return deployment


def _arguments(container: Obj, pod: Pod) -> list[str]:
    """Return those to add a flag to. A container's own take the place of the image's CMD."""
    default = None if container.get("command") else pod.dockerfile and pod.dockerfile.last("CMD")
    return list(container.get("args") or (default.words() if default else ()))


def is_on(pod: Pod, flag: str) -> bool:
    return flag in pod.arguments or f"{flag}=true" in pod.arguments


def _before_flags(words: list[str]) -> list[str]:
    """Return the program's words. tini puts `--` before the program that it starts."""
    flags = (index for index, word in enumerate(words) if word.startswith("-") and word != "--")
    return words[: next(flags, len(words))]


def _split(image: str) -> tuple[str, str]:
    """A digest counts as part of the tag, so that a new tag can never be overruled by an old digest."""
    named, _, digest = image.partition("@")
    repository, colon, tag = named.rpartition(":")
    if not colon or "/" in tag:
        repository, tag = named, ""
    return repository, "@".join(filter(None, [tag, digest])) or "latest"
