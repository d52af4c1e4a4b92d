"""What the real API server makes of generated CRDs."""

import json

import pytest

from helpers import Kind, write_project
from watchkeeper.backends.python.authoring.definitions import crds_of
from watchkeeper.backends.python.program import load_program
from watchkeeper.kube.objects import GVK
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.testing import ApiError

RICH = Kind("Rich")
MODELS = '''
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal

from kubernetes.client import V1DeploymentSpec, V1ResourceRequirements, V1StatefulSetSpec, V2MetricSpec
from pydantic import Field
from watchkeeper import Column, Model, Resource, Rule, Scale


class Tier(StrEnum):
    GOLD = "gold"
    TIN = "tin"


@Rule("self.low <= self.high", "low must not exceed high")
class Range(Model):
    low: int = 1
    high: int = 5
    note: str | None = None


class Spec(Model):
    name: Annotated[str, Field(pattern="^[a-z]+$", max_length=9), Rule("self == oldSelf", "name is fixed")]
    """What it is called."""
    replicas: int = Field(1, ge=0, lt=10)
    ratio: float = Field(0.5, gt=0)
    tier: Tier = Tier.TIN
    mode: Literal["a", "b"] | None = "a"
    port: int | str = 80
    workers: Annotated[int, Field(ge=1)] | Literal["auto"] = "auto"
    span: Range = Range()
    other_span: Range = Field(default_factory=Range)
    maybe_span: Range | None = None
    spans: dict[str, list[int]] = {}
    tags: set[str] = {"b", "a"}
    anything: Any = None
    free: dict[str, Any] | None = None
    since: datetime | None = None
    every: timedelta = timedelta(minutes=5)
    resources: V1ResourceRequirements | None = None
    deployment: V1DeploymentSpec | None = None
    stateful_set: V1StatefulSetSpec | None = None
    metrics: list[V2MetricSpec] = []


class Status(Model):
    replicas: int = 0
    selector: str | None = None


class Old(Resource, api_version="GROUP/v1alpha1", deprecated="use v1"):
    pass


@Rule("self.metadata.name != 'forbidden'", "not that name")
class Rich(
    Resource[Spec, Status],
    short_names=["rch"],
    categories=["riches-and-more"],
    columns=[Column("Replicas", ".spec.replicas"), Column("Tier", ".spec.tier", wide=True)],
    scale=Scale(selector=".status.selector"),
    other_versions=[Old],
):
    """Has one of everything."""


def reconcile(resource: Rich, client): ...
'''
TEMPLATE = {
    "metadata": {"labels": {"a": "b"}},
    "spec": {
        "containers": [
            {
                "name": "main",
                "resources": {"limits": {"cpu": 1, "memory": "1Gi"}},
                "livenessProbe": {"exec": {"command": ["true"]}},
                "readinessProbe": {"httpGet": {"port": 8080}},
            }
        ],
        "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": 1024}}],
    },
}


@pytest.fixture(scope="module")
def watches(tmp_path_factory):
    files = {"models.py": MODELS.replace("GROUP", RICH.group)}
    folder = write_project(tmp_path_factory.mktemp("rich"), [RICH.watch(handler="models:reconcile")], files)
    return load_watches(folder / "watches.yaml").watches


@pytest.fixture(scope="module", autouse=True)
def crd(sandbox, watches):
    [generated] = crds_of(watches)
    sandbox.install_crds([generated])
    return generated


def test_the_server_keeps_the_whole_schema(crd, cluster):
    assert cluster.get(crd)["spec"]["versions"] == crd["spec"]["versions"]


def test_it_is_small_enough_for_client_side_apply(crd):
    assert len(json.dumps(crd, separators=(",", ":"))) < 256 * 1024


def test_the_server_fills_in_the_models_defaults(cluster):
    assert cluster.create(RICH.new(spec={"name": "a"}))["spec"] == {
        "name": "a",
        "replicas": 1,
        "ratio": 0.5,
        "tier": "tin",
        "mode": "a",
        "port": 80,
        "workers": "auto",
        "span": {"low": 1, "high": 5},
        "otherSpan": {"low": 1, "high": 5},
        "spans": {},
        "tags": ["a", "b"],
        "every": "PT5M",
        "metrics": [],
    }


def test_what_the_server_accepts_is_kept_and_fits_the_model(cluster, watches):
    spec = {
        "name": "a",
        "mode": None,
        "port": "http",
        "workers": 3,
        "spans": {"x": [1]},
        "anything": [1, {"a": 2}],
        "free": {"a": {"b": 1}},
        "since": "2026-01-01T00:00:00Z",
        "resources": {"requests": {"cpu": 2}},
        "deployment": {"selector": {"matchLabels": {"a": "b"}}, "template": TEMPLATE},
        "metrics": [
            {"type": "Pods", "pods": {"metric": {"name": "q"}, "target": {"type": "Value", "value": 10}}}
        ],
    }
    stored = cluster.create(RICH.new(spec=spec))
    assert stored["spec"].items() >= spec.items()
    parsed = load_program(watches[0]).reconcile.resource_class(stored)
    assert parsed.spec.deployment.template.spec.containers[0].resources.limits == {
        "cpu": "1",
        "memory": "1Gi",
    }
    assert (parsed.spec.mode, parsed.spec.since.year) == (None, 2026)
    assert parsed.to_dict() == stored


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": None}, "spec.name: Required"),
        ({"name": "UPPER"}, "spec.name"),
        ({"replicas": 10}, "less than 10"),
        ({"ratio": 0}, "greater than 0"),
        ({"tier": "lead"}, "spec.tier"),
        ({"mode": "c"}, "spec.mode"),
        ({"port": True}, "spec.port"),
        ({"workers": 0}, "spec.workers"),
        ({"workers": "many"}, "spec.workers"),
        ({"span": {"low": 9}}, "low must not exceed high"),
        ({"maybeSpan": {"low": 9}}, "low must not exceed high"),
        ({"spans": {"x": ["y"]}}, "spec.spans.x"),
        ({"tags": ["a", "a"]}, "Duplicate"),
        ({"since": "yesterday"}, "spec.since"),
        ({"resources": {"limits": {"cpu": "lots"}}}, "spec.resources.limits.cpu"),
        ({"deployment": {"template": TEMPLATE}}, "spec.deployment.selector: Required"),
    ],
)
def test_the_server_refuses_what_the_model_would(cluster, spec, message):
    with pytest.raises(ApiError, match=message):
        cluster.create(RICH.new(spec={"name": "a"} | spec), dry_run=True)


def test_rules_on_the_resource_and_on_changes(cluster):
    with pytest.raises(ApiError, match="not that name"):
        cluster.create(RICH.new("forbidden", {"name": "a"}))
    with pytest.raises(ApiError, match="name is fixed"):
        cluster.patch(cluster.create(RICH.new(spec={"name": "a"})), {"spec": {"name": "b"}})


def test_names_columns_scale_and_versions(cluster, crd):
    assert cluster.get(crd)["status"]["acceptedNames"]["shortNames"] == ["rch"]
    current, old = crd["spec"]["versions"]
    assert [(each["name"], each["type"]) for each in current["additionalPrinterColumns"]] == [
        *(("Replicas", "integer"), ("Tier", "string"), ("Ready", "string"), ("Age", "date"))
    ]
    assert current["subresources"]["scale"]["labelSelectorPath"] == ".status.selector"
    assert (current["storage"], old["storage"], old["deprecationWarning"]) == (True, False, "use v1")
    cluster.create(RICH.new(spec={"name": "a"}))
    assert cluster.get(GVK(RICH.group, "v1alpha1", "Rich"), "sample")["spec"]["name"] == "a"
