"""The Node, and the workload that shows when its controllers are up."""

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
_NOWHERE = {"watchkeeper.dev/canary": "node"}
# It fits no node, so it has no pod that a webhook or a policy could refuse.
CANARY: Obj = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"namespace": "kube-system", "name": "node-check"},
    "spec": {
        "selector": {"matchLabels": _NOWHERE},
        "template": {
            "metadata": {"labels": _NOWHERE},
            "spec": {"nodeSelector": _NOWHERE, "containers": [{"name": "main", "image": "none"}]},
        },
    },
}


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
