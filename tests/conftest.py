"""The fixtures come from the public plugin, watchkeeper.testing.plugin, and the helpers from helpers.py."""

import pytest

collect_ignore = ["e2e", "promises"]  # Only when named, as `make test-e2e` and `make test-promises` do.


@pytest.fixture(scope="session", autouse=True)
def _no_cluster_of_the_developer(tmp_path_factory):
    """A test that forgets to name the sandbox must fail, not act on somebody's real cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield
