"""What real kubectl and Helm do in a run keeps their objects from being pruned."""

import asyncio
import json

import pytest

from charts import chart_files
from helpers import config_map, write_files
from watchkeeper.controller.execution import carry_out
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.kube.objects import CONFIG_MAP
from watchkeeper.kube.transport import Request
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import programs

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
METADATA = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


class Idle(Executor):
    async def apply(self, run):
        return Outcome()

    finalize = apply


async def prune(owner, session, recorded):
    """End a run as the controller does, with these ConfigMaps in the inventory."""
    places = {"{namespace}/{name}".format(**each["metadata"]): each["metadata"]["uid"] for each in recorded}
    owner["metadata"]["annotations"] = {
        "watchkeeper.dev/inventory": json.dumps({"v1": {"v1/ConfigMap": places}})
    }
    run = Run(owner, (), session, lambda _: None, lambda *_: None)
    await carry_out(Watch(CONFIG_MAP, None, prune=True), Idle(), session.policy, run)


@pytest.mark.parametrize(
    ("reading", "left"),
    [
        (["get", "configmaps", "--selector=app=db"], {"wanted"}),
        (["get", "configmaps", "--all-namespaces", "--selector=app=db"], {"wanted"}),
        (["get", "configmap", "wanted"], {"wanted"}),
        (["get", "configmaps", "--selector=app=none"], set()),
        (("labelSelector=app%3Ddb", METADATA), {"wanted"}),
        (("labelSelector=app%3Ddb", "application/yaml"), {"wanted"}),
        (("labelSelector=app%3Ddb&includeObject=None", TABLE), {"wanted", "unwanted"}),
        (["get", "--raw", "{path}?watch=1&timeoutSeconds=1&fieldSelector=metadata.name=wanted"], {"wanted"}),
    ],
    ids=["table", "everywhere", "by name", "no match", "metadata", "yaml", "bare table", "watch"],
)
async def test_what_a_run_has_read_is_not_pruned(run, cluster, reading, left):
    reference = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "owner",
        "uid": run.owner["metadata"]["uid"],
    }
    children = [
        cluster.create(config_map(name, labels={"app": app}, ownerReferences=[reference]))
        for name, app in (("wanted", "db"), ("unwanted", "old"))
    ]
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
    if isinstance(reading, list):
        await run.kubectl(*(word.format(path=path) for word in reading))
    else:
        assert (await run.session.send(Request("GET", path, reading[0], accept=reading[1]))).ok
    await prune(run.owner, run.session, children)
    assert {each["metadata"]["name"] for each in cluster.list("ConfigMap", labels="app")} == left


async def test_a_release_that_an_earlier_run_installed_is_not_pruned(run, cluster, tmp_path):
    await run.kubectl("create", "configmap", "plain")
    install = await asyncio.create_subprocess_exec(
        *(programs.find("helm"), "install", "db", write_files(tmp_path, chart_files()) / "chart"),
        *(f"--kubeconfig={run.kubeconfig}", f"--namespace={cluster.namespace}"),
        env={"HOME": str(tmp_path)},
    )
    assert await install.wait() == 0
    children = [cluster.get("ConfigMap", name) for name in ("db", "plain")]
    assert all(map(run.session.owner.owns, children))
    async with run.proxy.session(run.session.owner) as next_session:
        await prune(run.owner, next_session, children)
    assert [cluster.find(child) is not None for child in children] == [True, False]
