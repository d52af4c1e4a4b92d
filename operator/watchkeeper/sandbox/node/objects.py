"""The Node, and the workload that shows when it is up."""

from watchkeeper.kube.objects import Obj
from watchkeeper.sandbox.node.kubelet import NODE_NAME
from watchkeeper.sandbox.node.pod_status import HOST_IP
from watchkeeper.sandbox.processes import LOOPBACK
from watchkeeper.support.timestamps import timestamp

_ROOM = {"cpu": "10k", "memory": "100Ti", "ephemeral-storage": "1Pi", "pods": "100k"}
_LABELS = {
    "kubernetes.io/hostname": NODE_NAME,
    "node-role.kubernetes.io/worker": "",
    **{f"topology.kubernetes.io/{key}": NODE_NAME for key in ("region", "zone")},
    **{f"{prefix}kubernetes.io/os": "linux" for prefix in ("", "beta.")},
    **{f"{prefix}kubernetes.io/arch": "amd64" for prefix in ("", "beta.")},
}
_CANARY = {"namespace": "kube-system", "name": "node-check"}
_CANARY_LABELS = {"watchkeeper.dev/canary": "node"}
CANARY: tuple[Obj, ...] = (
    {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _CANARY | {"name": "default"}},
    {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": _CANARY,
        "spec": {
            "selector": {"matchLabels": _CANARY_LABELS},
            "template": {
                "metadata": {"labels": _CANARY_LABELS},
                "spec": {
                    "containers": [{"name": "main", "image": "none"}],
                    "terminationGracePeriodSeconds": 0,
                },
            },
        },
    },
)


def node_object(kubelet_port: int, version: str) -> Obj:
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": timestamp()}
    status = {
        "capacity": _ROOM,
        "allocatable": _ROOM,
        "conditions": [ready],
        # The API server dials the host name. Pods on the host's network get the IP, which can't be loopback.
        "addresses": [{"type": "InternalIP", "address": HOST_IP}, {"type": "Hostname", "address": LOOPBACK}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64"},
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NODE_NAME, "labels": _LABELS},
        "status": status,
    }
