#!/usr/bin/env bash
# Usage: start-kind.sh KUBECONFIG PORT
# Starts a kind cluster, and a registry that both this machine and the cluster know as localhost:PORT.
set -euo pipefail
kubeconfig=$1 port=$2
cluster=watchkeeper-e2e
registry=$cluster-registry

kind create cluster --name "$cluster" --kubeconfig "$kubeconfig" --wait 5m --config - <<'YAML'
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
containerdConfigPatches:
  - |
    [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "/etc/containerd/certs.d"
YAML

docker run --detach --name "$registry" --network kind --publish "127.0.0.1:$port:5000" registry:3

# On the node, localhost is the node itself, so its containerd must be sent to the registry's container.
node=$cluster-control-plane
hosts=/etc/containerd/certs.d/localhost:$port
docker exec "$node" mkdir --parents "$hosts"
echo "[host.\"http://$registry:5000\"]" | docker exec --interactive "$node" tee "$hosts/hosts.toml"
