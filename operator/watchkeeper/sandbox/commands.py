"""The command lines of the servers. File names are relative to the sandbox's folder."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from watchkeeper.sandbox.processes import LOOPBACK
from watchkeeper.support import programs

# Those that do their work without a node. The rest would only cost start-up time and idle CPU.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "garbagecollector",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "serviceaccount",
    "serviceaccount-token",
    "ttl-after-finished",
)
_WORKLOAD_CONTROLLERS = ("cronjob", "deployment", "job", "replicaset", "statefulset")
_NODE_CONTROLLERS = (
    "daemonset",
    "disruption",
    "endpoint",
    "endpointslice",
    "ephemeral-volume",
    "replicationcontroller",
)

SCHEDULER_FILE = "scheduler.json"
SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"kubeconfig": "kubeconfig", "qps": 500, "burst": 1000},
    "leaderElection": {"leaderElect": False},
    "podMaxBackoffSeconds": 1,
}

EGRESS_FILE, _EGRESS_SOCKET = "egress.json", "egress.sock"
_BY_PROXY = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": _EGRESS_SOCKET}}}
# Services, pods and nodes are `cluster`; a webhook with a URL is `controlplane`.
EGRESS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [{"name": name, "connection": _BY_PROXY} for name in ("cluster", "controlplane")],
}


def egress_proxy() -> list[str]:
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("egress.py")), _EGRESS_SOCKET]


def etcd(port: int, peer_port: int) -> list[str]:
    clients, peers = f"https://{LOOPBACK}:{port}", f"https://{LOOPBACK}:{peer_port}"
    return [
        str(programs.find("etcd")),
        "--data-dir=etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        # Other users of this machine can reach loopback too.
        *(
            f"--{side}{flag}"
            for side in ("", "peer-")
            for flag in ("cert-file=server.crt", "key-file=server.key", "trusted-ca-file=ca.crt")
        ),
        "--client-cert-auth",
        "--peer-client-cert-auth",
        "--unsafe-no-fsync",
        # A lone member still waits out one election before it serves.
        "--heartbeat-interval=50",
        "--election-timeout=250",
    ]


def api_server(port: int, etcd_port: int, admission_plugins: Sequence[str]) -> list[str]:
    return [
        str(programs.find("kube-apiserver")),
        f"--etcd-servers=https://{LOOPBACK}:{etcd_port}",
        "--etcd-cafile=ca.crt",
        "--etcd-certfile=server.crt",
        "--etcd-keyfile=server.key",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",  # Endpoints may not name a loopback address.
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--client-ca-file=ca.crt",
        "--kubelet-certificate-authority=ca.crt",
        "--kubelet-client-certificate=server.crt",
        "--kubelet-client-key=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.crt",
        "--service-account-signing-key-file=accounts.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        f"--egress-selector-config-file={EGRESS_FILE}",
        "--allow-privileged",
        *(f"--enable-admission-plugins={name}" for name in admission_plugins),
        "--enable-priority-and-fairness=false",
        "--profiling=false",
        *_without_streaming_lists(),
    ]


@functools.cache
def _without_streaming_lists() -> tuple[str, ...]:
    """They need a newer etcd than conda-forge's. With them on, a watch that names no version times out."""
    usage = programs.run(programs.find("kube-apiserver"), "--help").stdout
    return ("--feature-gates=WatchList=false",) if "WatchList=true|false" in usage else ()


def controller_manager(*, workloads: bool) -> list[str]:
    return _controller_manager(_CONTROLLERS + (_WORKLOAD_CONTROLLERS if workloads else ()))


def node_controllers(*, workloads: bool) -> list[str]:
    """A second manager runs while there is a node, so that a sandbox can gain one and lose it again."""
    return _controller_manager(_NODE_CONTROLLERS + (_WORKLOAD_CONTROLLERS if workloads else ()))


def scheduler() -> list[str]:
    return [str(programs.find("kube-scheduler")), f"--config={SCHEDULER_FILE}", "--secure-port=0"]


def _controller_manager(controllers: Sequence[str]) -> list[str]:
    return [
        str(programs.find("kube-controller-manager")),
        "--kubeconfig=kubeconfig",
        f"--controllers={','.join(controllers)}",
        "--leader-elect=false",
        "--secure-port=0",
        "--root-ca-file=ca.crt",
        "--service-account-private-key-file=accounts.key",
        "--flex-volume-plugin-dir=volume-plugins",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]
