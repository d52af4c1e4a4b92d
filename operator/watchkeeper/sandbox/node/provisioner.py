"""The cloud's part: volumes for claims, and addresses for load balancers."""

import ipaddress
import itertools

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import Obj, Ref, annotations, is_deleting

CLAIM, VOLUME = BY_NAME["PersistentVolumeClaim"], BY_NAME["PersistentVolume"]

_DRIVER = "simulated.watchkeeper.dev"
DEFAULT_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "simulated", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": _DRIVER,
    "allowVolumeExpansion": True,
}
# The volume controller sets this on a claim once it wants a volume made, whichever class is asked for.
_WANTED_FROM = "volume.kubernetes.io/storage-provisioner"
_BALANCERS = ipaddress.ip_network("203.0.113.0/24")  # It is reserved for documentation.


class Provisioner:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._addresses = itertools.cycle(_BALANCERS.hosts())

    async def sync_claim(self, claim: Obj) -> None:
        spec, status = claim["spec"], claim["status"]
        size = {"storage": spec["resources"]["requests"]["storage"]}
        if is_deleting(claim):
            return
        if _WANTED_FROM in annotations(claim) and not spec.get("volumeName"):
            storage_class = await self._client.get(Ref(BY_NAME["StorageClass"], "", spec["storageClassName"]))
            with suppress_status(409):
                await self._client.create(_volume_for(claim, storage_class, size))
        elif (
            status["phase"] == "Bound"
            and spec["volumeName"] == _volume_name(claim)
            and status["capacity"] != size
        ):
            await self._client.patch(Ref(VOLUME, "", spec["volumeName"]), {"spec": {"capacity": size}})
            await self._client.patch(Ref.of(claim), {"status": {"capacity": size}}, subresource="status")

    async def sync_volume(self, volume: Obj) -> None:
        spec = volume["spec"]
        is_spent = (volume["status"]["phase"], spec["persistentVolumeReclaimPolicy"]) == (
            "Released",
            "Delete",
        )
        if is_spent and spec.get("csi", {}).get("driver") == _DRIVER and not is_deleting(volume):
            await self._client.delete(Ref.of(volume), uid=volume["metadata"]["uid"])

    async def sync_service(self, service: Obj) -> None:
        spec = service["spec"]
        if spec["type"] == "LoadBalancer" and not service["status"]["loadBalancer"]:
            address = spec.get("loadBalancerIP") or str(next(self._addresses))
            status = service["status"] | {"loadBalancer": {"ingress": [{"ip": address}]}}
            await self._client.replace(service | {"status": status}, subresource="status")


def _volume_name(claim: Obj) -> str:
    return f"pvc-{claim['metadata']['uid']}"


def _volume_for(claim: Obj, storage_class: Obj, size: Obj) -> Obj:
    name, made_by = _volume_name(claim), {"pv.kubernetes.io/provisioned-by": annotations(claim)[_WANTED_FROM]}
    spec = {key: claim["spec"][key] for key in ("accessModes", "volumeMode", "storageClassName")} | {
        "capacity": size,
        "claimRef": Ref.of(claim).as_json() | {"uid": claim["metadata"]["uid"]},
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        "csi": {"driver": _DRIVER, "volumeHandle": name},
    }
    head = {"apiVersion": VOLUME.api_version, "kind": VOLUME.kind}
    return head | {"metadata": {"name": name, "annotations": made_by}, "spec": spec}
