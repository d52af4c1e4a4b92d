import pytest

from helpers import Kind, write_project
from watchkeeper.kube.objects import CRD

HOOKS = """
from watchkeeper import Denied

def check(admission):
    if admission.object["metadata"]["name"] == "bad":
        raise Denied("not that one")

def mark(admission):
    admission.object["spec"]["marked"] = True

def convert(conversion):
    return conversion.object | {"apiVersion": conversion.desired_api_version, "converted": True}
"""


class Project:
    """A kind with two versions and a webhook of each type, but no reconciler."""

    def __init__(self, folder):
        self.kind = Kind()
        self.second = Kind(group=self.kind.group, version="v2")
        self.crd = self.kind.crd()
        [first] = self.crd["spec"]["versions"]
        self.crd["spec"]["versions"].append(first | {"name": "v2", "storage": False})
        webhooks = [
            {"type": "validating", "handler": "hooks:check"},
            {"type": "mutating", "handler": "hooks:mark"},
            {"type": "conversion", "handler": "hooks:convert"},
        ]
        self.folder = write_project(folder, [self.kind.watch(webhooks=webhooks)], {"hooks.py": HOOKS})

    def answers(self, cluster):
        """Assert that the API server calls all three."""
        created = cluster.create(self.second.new(), dry_run=True)
        assert created["spec"]["marked"]
        assert created["converted"]
        with pytest.raises(Exception, match="not that one"):
            cluster.create(self.kind.new("bad"), dry_run=True)
        return True


@pytest.fixture(scope="module")
def project(sandbox, session_cluster, tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("project"))
    sandbox.install_crds([made.crd])
    yield made
    session_cluster.delete(
        CRD, made.crd["metadata"]["name"]
    )  # A dead conversion webhook stalls the collector.
