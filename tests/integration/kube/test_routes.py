"""Calls, watches and tunnels take the kubeconfig's route and identity, and say so when the route is down."""

import json
import ssl

import aiohttp
import pytest

from helpers import Kind, write_files
from loopback_servers import AUTHORITY, HttpProxy, encoded
from scripted_operator import grant, scripted_project
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.testing import eventually


def through(sandbox, proxy_url, user):
    path = sandbox.write_kubeconfig({"token": sandbox.tokens["admin"]} | user)
    config = json.loads(path.read_text())
    authorities = encoded(sandbox.ca_file.read_bytes() + AUTHORITY.certificate)
    config["clusters"][0]["cluster"] |= {"proxy-url": proxy_url, "certificate-authority-data": authorities}
    return write_files(path.parent, {path.name: config}) / path.name


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
async def test_a_run_s_calls_watches_and_tunnels_use_the_proxy_and_impersonate(
    sandbox, cluster, tmp_path, tls
):
    grant(cluster, "reader", ("", "configmaps", "list,watch"))
    base = f"/api/v1/namespaces/{cluster.namespace}"
    with HttpProxy(tls=tls) as hop:
        source = CredentialSource(through(sandbox, hop.url.replace("//", "//a:b@"), {"as": "reader"}))
        async with connect(source) as (connection, client), aiohttp.ClientSession() as http:
            proxy = Proxy(connection, client.discovery, tmp_path)
            await proxy.listen()
            trust = ssl.create_default_context(cafile=proxy.ca_file)

            async def status(path, **headers):
                headers |= {"Authorization": f"Bearer {session.token}", "Origin": "http://localhost"}
                async with http.get(proxy.url + base + path, headers=headers, ssl=trust) as answer:
                    return answer.status

            upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
            upgrade["Sec-WebSocket-Key"] = encoded(bytes(16))
            async with proxy.session(None) as session:
                for query, headers, allowed in (
                    ("", {}, 200),
                    ("?watch=1", {}, 200),
                    ("?watch=1", upgrade, 101),
                ):
                    assert await status(f"/secrets{query}", **headers) == 403
                    wider = {"Impersonate-Group": "system:masters"}
                    assert await status(f"/secrets{query}", **headers, **wider) == 403
                    hop.calls.clear()
                    assert await status(f"/configmaps{query}", **headers) == allowed
            await proxy.close()
    assert hop.calls == [{"proxy": "proxy", "login": "Basic YTpi"}]


def test_an_outage_is_logged_with_its_cause_and_measured(start_operator, sandbox, tmp_path):
    with HttpProxy() as hop:
        kubeconfig = through(sandbox, hop.url.replace("//", "//me:hunter2@"), {})
        operator = start_operator(scripted_project(tmp_path, {Kind(): {}}), kubeconfig=kubeconfig)
        eventually(lambda: operator.metric("watchkeeper_api_server_reachable") == 1, timeout=10)
        eventually(
            lambda: f'"server":"{sandbox.url} through the proxy {hop.url}"' in operator.logs, timeout=10
        )
        hop.status = 407
        hop.cut()
        [line] = eventually(lambda: [each for each in operator.records if each["level"] == "error"])
        assert f"at {sandbox.url} through the proxy {hop.url}: the proxy answered 407" in line["error"]
        assert operator.metric("watchkeeper_api_server_reachable") == 0
        hop.status = 200
        eventually(lambda: operator.metric("watchkeeper_api_server_reachable") == 1)
    assert "hunter2" not in operator.logs
