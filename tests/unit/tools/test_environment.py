"""What a local run takes from the pod."""

import os

import pytest
from packaging.requirements import Requirement

from helpers import write_files
from watchkeeper.backends.ansible.authoring import pinned
from watchkeeper.project.pins import Collection, Pins
from watchkeeper.project.project import Project
from watchkeeper.tools.environment import packages
from watchkeeper.tools.environment.entering import PodEnvironment

MANAGER = "config/manager/manager.yaml"


def deployment(*containers):
    spec = {"template": {"spec": {"containers": list(containers)}}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "operator"}, "spec": spec}


def with_values(**values):
    return {"name": "manager", "env": [{"name": name, "value": value} for name, value in values.items()]}


def service_version(container):
    install = {"spec": {"deployments": [{"spec": deployment(container)["spec"]}]}}
    head = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion"}
    return head | {"metadata": {"name": "operator"}, "spec": {"install": install}}


@pytest.fixture
def entered(tmp_path, monkeypatch):
    """Return the variables that a run has in a project of these files, for a user who has set only `own`."""

    def enter(files, *, in_sandbox=True, **own):
        write_files(tmp_path, files)
        monkeypatch.setattr(os, "environ", own)
        environment = PodEnvironment(Project(tmp_path))
        enter.following = environment.use_variables(lambda: "shop", in_sandbox=in_sandbox)
        enter.warnings = environment.warnings
        return own

    return enter


def test_the_user_beats_the_deployment_which_beats_the_dockerfile(entered):
    files = {
        "Dockerfile": "FROM a\nENV A=image B=image C=image",
        MANAGER: deployment(with_values(B="pod", C="pod")),
    }
    assert entered(files, C="user") == {"A": "image", "B": "pod", "C": "user"}


def test_references_are_expanded_as_the_kubelet_does(entered):
    container = with_values(A="1", B="$(A)$(LATER) $$(A)", LATER=True, EMPTY=None)
    assert entered({MANAGER: deployment(container)}) == {
        "A": "1",
        "B": "1$(LATER) $(A)",
        "LATER": "true",
        "EMPTY": "",
    }


@pytest.mark.parametrize(
    "name",
    [
        *("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "K8S_AUTH_HOST", "HELM_KUBEAPISERVER", "AWS_PROFILE"),
        *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CLIENT_ID"),
        *("https_proxy", "OTEL_EXPORTER_OTLP_ENDPOINT", "LD_PRELOAD", "TMPDIR", "ANSIBLE_DEBUG_LOGS", "A=B"),
    ],
)
def test_nothing_that_chooses_a_cluster_or_describes_the_container_is_taken(entered, name):
    assert entered({MANAGER: deployment(with_values(**{name: "x"}, KEPT="x"))}) == {"KEPT": "x"}


def test_paths_in_the_image_become_the_projects(entered, tmp_path):
    values = with_values(
        FILES="/opt/ansible/files",
        MOUNT="/data",
        ANSIBLE_LIBRARY="/usr/share/modules:/only/there",
        ANSIBLE_CONFIG="/etc/ansible/ansible.cfg",
    )
    files = {"Dockerfile": "FROM a\nCOPY library /usr/share/modules", "library/m.py": "", "files/x": ""}
    assert entered(files | {MANAGER: deployment(values)}) == {
        "FILES": str(tmp_path / "files"),
        "MOUNT": "/data",
        "ANSIBLE_LIBRARY": str(tmp_path / "library"),
    }


@pytest.mark.parametrize(
    ("source", "own", "value", "follows"),
    [
        ({"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}, {}, "shop", True),
        (
            {"valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}}},
            {},
            "shop",
            True,
        ),
        ({"value": "production"}, {}, "shop", True),
        ({"value": ""}, {}, "", False),
        (
            {"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"WATCH_NAMESPACE": "a"},
            "a",
            False,
        ),
    ],
)
def test_the_watched_namespace_is_the_commands_and_never_the_deployments(
    entered, source, own, value, follows
):
    container = {"name": "manager", "env": [{"name": "WATCH_NAMESPACE", **source}]}
    assert entered({MANAGER: deployment(container)}, **own) == {"WATCH_NAMESPACE": value}
    assert entered.following == ("WATCH_NAMESPACE",) * follows


def test_config_maps_of_the_project_are_read_and_other_sources_are_named(entered):
    variables = [
        {"name": "KEY", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}},
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "a"}}},
        {"name": "SPARE", "valueFrom": {"secretKeyRef": {"name": "s", "key": "b", "optional": True}}},
    ]
    container = {
        "name": "x",
        "env": variables,
        "envFrom": [{"configMapRef": {"name": "settings"}, "prefix": "S_"}],
    }
    settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: '007'}"
    files = {"deploy/operator.yaml": deployment(container), "deploy/settings.yaml": settings}
    assert entered(files) == {"KEY": "007", "S_a": "007"}
    assert entered.warnings == [
        "deploy/operator.yaml gives no value for TOKEN; export those that the content needs"
    ]


@pytest.mark.parametrize(("in_sandbox", "unfilled"), [(True, {"API": "${API}"}), (False, {})])
def test_a_placeholder_never_reaches_a_real_cluster(entered, in_sandbox, unfilled):
    files = {MANAGER: deployment(with_values(API="${API}", UI="${UI_IMAGE}"))}
    assert (
        entered(files, in_sandbox=in_sandbox, UI_IMAGE="ui:1")
        == {"UI": "ui:1", "UI_IMAGE": "ui:1"} | unfilled
    )
    assert bool(entered.warnings) != in_sandbox


def test_a_sidecar_is_not_taken_for_the_operator(entered):
    logs = {"name": "ansible", "image": "REPLACE_IMAGE", "env": [{"name": "A", "value": "logs"}]}
    operator = with_values(A="operator", ANSIBLE_GATHERING="explicit") | {"name": "operator"}
    assert entered({"deploy/operator.yaml": deployment(logs, operator)})["A"] == "operator"


def test_the_newest_bundle_stands_in_for_a_deployment(entered):
    files = {
        f"manifests/{version}/a.clusterserviceversion.yaml": service_version(with_values(VERSION=version))
        for version in ("2.9.0", "2.10.0", "1.99.0")
    }
    assert entered(files) == {"VERSION": "2.10.0"}


@pytest.mark.parametrize(
    "text", ["kind: {{ template }} x", deployment({"name": "manager", "env": {"A": "b"}})]
)
def test_a_deployment_that_cannot_be_read_costs_only_its_variables(entered, text):
    assert entered({MANAGER: text, "Dockerfile": "FROM a\nENV A=1"}) == {"A": "1"}
    [warning] = entered.warnings
    assert MANAGER in warning


@pytest.mark.parametrize(
    ("entry_point", "container", "expected"),
    [
        ("", {}, "watches.yaml"),
        ("", with_values(F="k8s") | {"args": ["--watches-file=./$(F).yaml"]}, "k8s.yaml"),
        ("", {"args": ["--watches-file", "/mounted/k8s.yaml"]}, "watches.yaml"),
        ('ENTRYPOINT ["run", "--watches-file=/opt/ansible/k8s.yaml"]', {"args": ["-v"]}, "k8s.yaml"),
        ('ENTRYPOINT ["run", "--watches-file=k8s.yaml"]', {"command": ["run"]}, "watches.yaml"),
        ("COPY k8s.yaml ${HOME}/watches.yaml", {}, "k8s.yaml"),
    ],
)
def test_the_watches_file_is_the_pods(tmp_path, monkeypatch, entry_point, container, expected):
    files = {
        "Dockerfile": f"FROM a\n{entry_point}",
        MANAGER: deployment(container),
        "k8s.yaml": "",
        "watches.yaml": "",
    }
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    assert str(PodEnvironment(Project(tmp_path)).watches_file()) == expected


def test_the_images_ansible_cfg_is_used(tmp_path, monkeypatch):
    monkeypatch.delenv("ANSIBLE_CONFIG", raising=False)
    write_files(
        tmp_path, {"Dockerfile": "FROM a\nCOPY build/a.cfg /etc/ansible/ansible.cfg", "build/a.cfg": ""}
    )
    assert pinned.configuration(Project(tmp_path), Pins((), ())) == {
        "ANSIBLE_CONFIG": f"{tmp_path}/build/a.cfg"
    }


@pytest.mark.parametrize(
    ("line", "is_met"),
    [
        ("PyYAML>=6", True),
        ("pyyaml<1", False),
        ("absent", False),
        ("absent; python_version < '3'", True),
        ("pyyaml @ https://files.example/pyyaml.whl", False),
        ("watchkeeper[sandbox]", True),
        ("requests[socks]", False),
    ],
)
def test_a_package_that_is_installed_needs_no_environment(line, is_met):
    assert packages.is_met(Requirement(line)) is is_met


@pytest.mark.parametrize(
    ("wanted", "is_met"),
    [
        ("*", True),
        ("2.4.0", True),
        ("==2.4.0", True),
        (">=2.0.0,<3.0.0", True),
        ("2.4.1", False),
        ("!=2.4.0", False),
        ("main", False),
    ],
)
def test_a_collections_version_is_compared_as_galaxy_does(wanted, is_met):
    assert pinned.is_met(Collection({"name": "a.b", "version": wanted}, "", 1), "2.4.0") is is_met
