"""Scaffolding for Kubernetes' own kinds. test_scaffolds.py runs the result."""

import pytest
import yaml

from scaffolding import init, new, operator, refusal, verbs
from watchkeeper.kube import built_in
from watchkeeper.kube.objects import GVK, labels
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.built_in_kinds import built_in_kind, sample_of


@pytest.mark.parametrize(
    ("group", "name", "found"),
    [
        ("core", "Secret", ("v1", "secrets", True)),
        ("", "Namespace", ("v1", "namespaces", False)),
        ("networking", "Ingress", ("networking.k8s.io/v1", "ingresses", True)),
        ("networking.k8s.io", "Ingress", ("networking.k8s.io/v1", "ingresses", True)),
        ("apps.example.com", "Deployment", None),
        ("apps", "Secret", None),
        ("cache", "Secret", None),
    ],
)
def test_the_group_and_the_kind_together_say_whether_it_is_built_in(group, name, found):
    kind = built_in_kind(group, "v1", name)
    assert (kind and (kind.gvk.api_version, kind.plural, kind.namespaced)) == found


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("apps", "v1beta1", "Deployment"), "give the version v1, not v1beta1.* such as apps.example.com"),
        (("networking.k8s.io", "v1", "Ingres"), "did you mean 'Ingress'"),
        (("core", "v1", "Binding"), "nothing to reconcile"),
        (("authentication.k8s.io", "v1", "TokenReview"), "nothing to reconcile"),
    ],
)
def test_what_kubernetes_does_not_store_is_refused(names, words):
    with pytest.raises(UserError, match=words):
        built_in_kind(*names)


def test_a_built_in_kind_gets_a_selector_and_no_crd(tmp_path):
    operator(tmp_path, "new op --api-version=v1 --kind=Namespace")
    folder = tmp_path / "op"
    project = Project(folder)
    [watch], [sample] = project.watches(), project.samples()
    assert (watch.gvk, project.crds()) == (("", "v1", "Namespace"), [])
    assert watch.selector.matches(labels(sample))
    assert not watch.selector.matches({})
    assert "watch" in verbs(folder / "deploy/role.yaml", "ClusterRole", "namespaces")
    assert "create" in verbs(folder / "deploy/role.yaml", "ClusterRole", "configmaps")
    operator(folder, "generate manifests --check")
    operator(folder, "validate --strict")
    assert "no CRD to install" in operator(folder, "install")


def test_a_custom_kind_may_share_a_built_in_kinds_name(tmp_path):
    folder = init(tmp_path, "--plugins=ansible --group=apps --version=v1 --kind=Deployment")
    add = "create api --group=batch --kind=CronJob"
    assert "leave out --plural" in refusal(folder, f"{add} --version=v1 --plural=crons")
    assert "leave out --namespaced" in refusal(folder, f"{add} --version=v1 --namespaced=false")
    assert "already has" in refusal(folder, "create api --group=apps --version=v1 --kind=Deployment")
    operator(folder, f"{add} --version=v1 --resource")
    operator(folder, f"{add} --version=v2")  # The project's own kind now comes first.
    [crd] = Project(folder).crds()
    assert (crd["metadata"]["name"], len(crd["spec"]["versions"])) == ("cronjobs.batch.example.com", 2)
    listed = yaml.safe_load((folder / "PROJECT").read_text())["resources"]
    assert ["api" in each for each in listed] == [False, True, True]


def test_the_api_server_accepts_each_sample(tmp_path, cluster):
    project = Project(new(tmp_path))
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    kinds = [GVK(group, version, name) for group, version, name, _ in built_in.KINDS]
    samples = [sample for gvk in kinds if (sample := sample_of(project, gvk, "sample"))]
    assert len(samples) > 40
    for sample in samples:
        cluster.create(sample, dry_run=True)
