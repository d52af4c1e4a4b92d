"""The table of built-in kinds agrees with what a real API server serves."""

import subprocess

import pytest

from watchkeeper.kube import built_in
from watchkeeper.kube.kinds import BY_NAME, Kind, Kinds
from watchkeeper.kube.objects import GVK
from watchkeeper.support import programs
from watchkeeper.testing import Sandbox

# Only some releases of Kubernetes serve these by default.
NOT_ALWAYS_SERVED = {
    "ClusterTrustBundle",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "PodSecurityPolicy",
}


@pytest.fixture(scope="module")
def served():
    with Sandbox(workloads=False) as sandbox:  # The shared sandbox has the CRDs of other tests.
        command = [programs.find("kubectl"), f"--kubeconfig={sandbox.kubeconfig}", "api-resources"]
        cache = f"--cache-dir={sandbox.kubeconfig.parent / 'cache'}"
        lines = subprocess.check_output([*command, cache, "--no-headers"], text=True).splitlines()
    return {
        Kind(GVK.parse(api_version, kind), plural, namespaced == "true")
        for plural, *_, api_version, namespaced, kind in map(str.split, lines)
    }


def test_the_table_has_exactly_the_kinds_that_are_served(served):
    found = {(*kind.gvk, kind.namespaced) for kind in served}
    assert found - set(built_in.KINDS) == set()
    assert {kind for _, _, kind, _ in set(built_in.KINDS) - found} <= NOT_ALWAYS_SERVED


def test_each_plural_and_scope_is_known_with_no_cluster(served):
    assert {Kinds()[kind.gvk] for kind in served} == served


def test_a_bare_name_means_a_served_version_and_event_means_the_core_group(served):
    named = {gvk for name, gvk in BY_NAME.items() if name not in NOT_ALWAYS_SERVED}
    assert named <= {kind.gvk for kind in served}
    assert BY_NAME["Event"] == GVK("", "v1", "Event")
