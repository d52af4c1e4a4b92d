"""The proxy answers as the API server would, and only to a run."""

import asyncio
import base64
import json
import ssl

import aiohttp
import pytest
import structlog

from helpers import config_map
from scripted_operator import deployment, secret
from watchkeeper.kube.objects import SECRET, Ref
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.server import MAX_BODY_BYTES
from watchkeeper.proxy.target import may_change_state
from watchkeeper.support import logs


async def call(run, path, token, method="GET", **options):
    tls = ssl.create_default_context(cafile=run.proxy.ca_file)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.request(method, run.proxy.url + path, ssl=tls, **options) as answer,
    ):
        return answer.status, await answer.json()


async def test_any_other_caller_gets_401_and_so_does_a_finished_run(run):
    async with run.proxy.session(None) as finished:
        assert (await call(run, "/version", finished.token))[0] == 200
    for token in (None, "guess", finished.token):
        status, body = await call(run, "/version", token)
        assert (status, body["reason"]) == (401, "Unauthorized")
    assert run.proxy.url.startswith("https://127.0.0.1:")
    assert run.kubeconfig.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "query",
    [
        "labelSelector=tier+in+(a,b),!gone",
        "fieldSelector=metadata.name!%3Dc1",
        "labelSelector=tier&limit=2",
        "labelSelector=((",
    ],
)
async def test_selectors_paging_and_errors_are_the_servers_own(run, cluster, sandbox, query):
    for number, tier in enumerate("abc"):
        cluster.create(config_map(f"c{number}", labels={"tier": tier}))
    cluster.wait_for("ConfigMap", "owner")
    path, well_formed = f"/api/v1/namespaces/{cluster.namespace}/configmaps?{query}", "((" not in query
    answers = [
        await run.kubectl("get", "--raw", path, kubeconfig=kubeconfig, check=well_formed)
        for kubeconfig in (run.kubeconfig, sandbox.kubeconfig)
    ]
    if well_formed:
        pages = [json.loads(answer) for answer in answers]
        answers = [
            ([item for item in page["items"] if "labels" in item["metadata"]], "continue" in page["metadata"])
            for page in pages
        ]
        assert len(answers[0][0]) == 2
    assert answers[0] == answers[1]


async def test_a_watch_streams_and_ends_with_its_run(run, cluster):
    stored = cluster.create(deployment("web"))
    rollout = await run.start("rollout", "status", "deployment/web")
    assert b"Waiting for deployment" in await rollout.stdout.readline()
    cluster.patch(stored, {"spec": {"replicas": 0}})
    assert b"successfully rolled out" in (await rollout.communicate())[0]

    watch = await run.start("get", "--raw", f"/api/v1/namespaces/{cluster.namespace}/secrets?watch=true")
    cluster.create(secret("late", password="streamed-value"))
    assert b"ADDED" in await watch.stdout.readline()
    assert run.session.ledger.mask("it is streamed-value") == "it is ********"
    await run.session.close()
    await asyncio.wait_for(watch.communicate(), 30)


async def test_a_refused_upgrade_is_relayed(run, cluster):
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/none/exec?command=ls&stdout=true"
    for protocol in ("websocket", "SPDY/3.1"):
        status, body = await call(
            run, path, run.session.token, headers={"Connection": "Upgrade", "Upgrade": protocol}
        )
        assert (status, body["message"]) == (404, 'pods "none" not found')


async def test_an_upgraded_connection_carries_bytes_both_ways(run, cluster):
    tls = ssl.create_default_context(cafile=run.proxy.ca_file)
    url = f"{run.proxy.url}/api/v1/namespaces/{cluster.namespace}/configmaps?watch=true&labelSelector=seen"
    headers = {"Authorization": f"Bearer {run.session.token}", "Origin": "http://localhost"}
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(url, ssl=tls, headers=headers, autoping=False) as socket,
    ):
        cluster.create(config_map("big", {"text": "x" * 500_000}, labels={"seen": ""}))
        assert len((await socket.receive_json())["object"]["data"]["text"]) == 500_000
        await socket.ping(b"hello")
        assert (await socket.receive()).type is aiohttp.WSMsgType.PONG


async def test_the_gate_sees_writes_and_tunnels(open_session, cluster):
    run = await open_session(
        gate=lambda request: Response.refusal(503, "shut") if may_change_state(request) else None
    )
    assert "shut" in await run.kubectl("create", "configmap", "a", check=False)
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/none/exec"
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert (await call(run, path, run.session.token, headers=upgrade))[0] == 503
    assert "owner" in await run.kubectl("get", "configmaps")


async def test_a_write_is_dropped_if_the_gate_shuts_while_it_waits_for_a_connection(open_session, cluster):
    answers = iter([None])  # Open at the first look only.
    run = await open_session(gate=lambda request: next(answers, Response.refusal(503, "shut")))
    path, body = f"/api/v1/namespaces/{cluster.namespace}/configmaps", config_map("late")
    assert (await call(run, path, run.session.token, "POST", json=body))[0] == 502
    assert cluster.find(body) is None


async def test_an_oversized_body_is_refused(run):
    async def endless():
        for _ in range(MAX_BODY_BYTES // 2**20 + 1):
            yield b" " * 2**20

    status, body = await call(run, "/api/v1/namespaces", run.session.token, "POST", data=endless())
    assert (status, body["message"]) == (413, "the request is larger than 32 MiB")


async def test_secret_values_are_learnt_however_they_pass_and_never_altered(run, cluster):
    cluster.create(secret("read", password="value-that-was-read", short="seven77"))
    cluster.create(secret("listed", password="value-that-was-listed"))
    await run.session.client.get(Ref(SECRET, cluster.namespace, "read"))
    await run.kubectl("get", "secrets", "-ojson")
    await run.kubectl("create", "secret", "generic", "made", "--from-literal=a=value-that-was-made")
    await run.kubectl(
        "create", "-f-", stdin=json.dumps(secret("Bad_Name", a="value-that-was-refused")), check=False
    )
    values = [f"value-that-was-{how}" for how in ("read", "listed", "made", "refused")]
    text = " ".join([*values, *(base64.b64encode(value.encode()).decode() for value in values), "seven77"])
    assert run.session.ledger.mask(text) == "******** " * 8 + "seven77"
    assert base64.b64decode(cluster.get("Secret", "made")["data"]["a"]) == b"value-that-was-made"


async def test_the_token_in_a_runs_kubeconfig_is_masked_in_its_logs(run, capsys):
    token = json.loads(run.kubeconfig.read_text())["users"][0]["user"]["token"]
    logs.configure(logs.LogSettings())
    with logs.masked_by(run.session.ledger.mask):
        structlog.get_logger("role").info(f"Sending Bearer {token}", kubeconfig=run.kubeconfig.read_text())
    printed = capsys.readouterr().err
    assert "Sending Bearer ********" in printed
    assert token not in printed
