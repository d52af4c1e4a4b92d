"""The cluster, the registry and the builder. docs/explanation/testing.md has the E2E_* variables."""

import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from e2e.node import Node, running_node, what_is_lacking
from e2e.toolbox import FROM_SYSTEM, Toolbox
from watchkeeper.testing import Cluster

OWN_NODE = not os.environ.get("E2E_KUBECONFIG")
BUILDER = os.environ.get("E2E_BUILDER")


def pytest_configure(config):
    config.option.reportchars += "s"  # The summary then says why a test was skipped.


def pytest_report_header():
    return f"cluster: {'a private node' if OWN_NODE else os.environ['E2E_KUBECONFIG']}"


def cannot_run(why):
    """CI sets E2E_REQUIRED, since there a run that proved nothing must not look like a pass."""
    if os.environ.get("E2E_REQUIRED"):
        pytest.exit(why, 1)
    pytest.skip(why)


@pytest.fixture(scope="session", autouse=True)
def _prerequisites():
    if OWN_NODE and (lack := what_is_lacking()):
        fix = "set E2E_KUBECONFIG, E2E_REGISTRY and E2E_BUILDER; see docs/explanation/testing.md"
        cannot_run(f"the private node cannot run here: {lack}. Or {fix}")
    if not OWN_NODE and not os.environ.get("E2E_REGISTRY"):
        pytest.exit("set E2E_REGISTRY to a registry that the cluster can pull from", 1)
    if OWN_NODE and BUILDER:
        pytest.exit("E2E_BUILDER goes with E2E_KUBECONFIG; the private node uses Buildah", 1)
    if not BUILDER and not (os.geteuid() == 0 and shutil.which("buildah") and shutil.which("mmdebstrap")):
        cannot_run("building needs root, buildah and mmdebstrap, or a builder named in E2E_BUILDER")


@pytest.fixture(scope="session")
def toolbox():
    with nullcontext(Toolbox(BUILDER)) if BUILDER else Toolbox.with_buildah() as chosen:
        yield chosen


@pytest.fixture(scope="session")
def node(toolbox):
    if OWN_NODE:
        with running_node() as started:
            toolbox.push_pause_image(started.registry)
            yield started
    else:
        yield Node(Path(os.environ["E2E_KUBECONFIG"]).absolute(), os.environ["E2E_REGISTRY"])


@pytest.fixture(scope="session")
def session_cluster(node, toolbox):
    """Takes the place of the plugin's, which is the sandbox."""
    toolbox.env["KUBECONFIG"] = str(node.kubeconfig)
    with Cluster(node.kubeconfig) as connected:
        yield connected


@pytest.fixture(scope="session")
def shell_image(toolbox, node, tmp_path_factory):
    """The image that the base image starts from, in the cluster's registry."""
    folder, name = tmp_path_factory.mktemp("shell"), f"{node.registry}/watchkeeper-e2e-shell:1"
    # The label gives it an ID of its own. A runtime reports an image by the first name that it knew for it.
    (folder / "Dockerfile").write_text(f"{FROM_SYSTEM}\nLABEL purpose=shell\n")
    toolbox.run(toolbox.builder, "build", *toolbox.build_arguments, f"--tag={name}", folder)
    toolbox.push(name)
    return name


@pytest.fixture(scope="session")
def is_own_node():
    return OWN_NODE


@pytest.fixture(scope="session")
def own_node():
    if not OWN_NODE:
        pytest.skip("this uses fixed names, which may be taken in someone's cluster, or needs our own node")
