"""The Secrets and ConfigMaps without which a pod can't start, and the kubelet's words for their lack."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from watchkeeper.kube.objects import CONFIG_MAP, GVK, SECRET, Obj, Ref

_SOURCES = {"secret": SECRET, "configMap": CONFIG_MAP}
_ROOT_CA = "kube-root-ca.crt"  # Every pod mounts it, and a real cluster publishes it in each namespace.


@dataclass(frozen=True)
class Need:
    ref: Ref
    keys: tuple[str, ...] = ()
    volume: str = ""  # It is either for a volume, or for a container's environment.
    container: str = ""

    def fault(self, found: Obj | None) -> str:
        """Return why the need is not met, or nothing."""
        kind = self.ref.gvk.kind
        present: Mapping[str, str] = (found or {}).get("data", {}) | (found or {}).get("binaryData", {})
        key = next((key for key in self.keys if key not in present), None)
        if found is None:
            cause = f'{kind.lower()} "{self.ref.name}" not found'
        elif key is None:
            return ""
        elif not self.volume:
            cause = f"couldn't find key {key} in {kind} {self.ref.namespace}/{self.ref.name}"
        elif self.ref.gvk == SECRET:
            cause = f"references non-existent secret key: {key}"
        else:
            cause = f"configmap references non-existent config key: {key}"
        return f'MountVolume.SetUp failed for volume "{self.volume}" : {cause}' if self.volume else cause


def containers_of(pod: Obj) -> list[Obj]:
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def needs_of(pod: Obj) -> Iterator[Need]:
    """Yield them in the order in which the kubelet comes upon them."""

    def need(gvk: GVK, source: Obj | None, volume: str = "", container: str = "") -> Iterator[Need]:
        name = source and (source.get("name") or source.get("secretName"))
        if source and name and not source.get("optional") and (gvk, name) != (CONFIG_MAP, _ROOT_CA):
            keys = tuple(item["key"] for item in source.get("items", [source]) if "key" in item)
            yield Need(Ref(gvk, pod["metadata"]["namespace"], name), keys, volume, container)

    # A volume that no container uses is never set up.
    mounted = {mount["name"] for each in containers_of(pod) for mount in each.get("volumeMounts", ())}
    for volume in pod["spec"].get("volumes", ()):
        for source in (volume.get("projected") or {}).get("sources") or [volume]:
            for key, gvk in _SOURCES.items() if volume["name"] in mounted else ():
                yield from need(gvk, source.get(key), volume=volume["name"])
    for each in containers_of(pod):
        sources = [*each.get("envFrom", ()), *(item.get("valueFrom", {}) for item in each.get("env", ()))]
        for source in sources:
            for key, gvk in _SOURCES.items():
                yield from need(
                    gvk, source.get(f"{key}Ref") or source.get(f"{key}KeyRef"), container=each["name"]
                )
