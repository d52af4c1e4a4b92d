"""Servers on loopback that note who calls them, and the same call made by kubectl and by us."""

import asyncio
import base64
import http.server
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import KubeError
from watchkeeper.support import programs
from watchkeeper.support.certificates import create_authority, issue
from watchkeeper.support.errors import UserError

AUTHORITY = create_authority("side-by-side")
REFUSED = "refused"


def encoded(data):
    return base64.b64encode(data).decode()


class _Listener(http.server.ThreadingHTTPServer):
    def __init__(self, handler, tls, host):
        super().__init__((host, 0), handler)
        self.calls, self.port, self._tls = [], self.server_address[1], tls
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        with suppress(OSError):
            link = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            with link:
                super().finish_request(link, address)


class _Answering(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        named = [(name.lower(), value) for name, value in self.headers.items()]
        call = {
            "server": self.server.name,
            "path": self.path.partition("?")[0],
            "authorization": self.headers.get_all("Authorization"),
            "as": sorted(f"{name}: {value}" for name, value in named if name.startswith("impersonate-")),
            "certificate": peer["subject"][-1][0][1] if peer else None,
        }
        self.server.calls.append(call)
        body = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class ApiServer(_Listener):
    def __init__(self, name, *, hosts=("127.0.0.1",), pair=None, tls=True, host="127.0.0.1"):
        context = (pair or issue(AUTHORITY, name, hosts=hosts)).server_context()
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=AUTHORITY.certificate.decode())
        super().__init__(_Answering, context if tls else None, host)
        self.name = name


class _Connecting(_Answering):
    def do_CONNECT(self):
        self.server.calls.append({"proxy": self.server.name, "login": self.headers["Proxy-Authorization"]})
        self.send_response(self.server.status)
        self.end_headers()
        if self.server.status == 200:
            # Whatever host is asked for, only loopback is dialled.
            with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
                self.server.links.append(far)
                self._relay(self.connection, far)

    def _relay(self, near, far):
        while True:
            for ready in select.select([near, far], [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                (far if ready is near else near).sendall(data)


class HttpProxy(_Listener):
    def __init__(self, name="proxy", *, tls=False):
        context = issue(AUTHORITY, name, hosts=["127.0.0.1"]).server_context() if tls else None
        super().__init__(_Connecting, context, "127.0.0.1")
        self.name, self.status, self.links = name, 200, []

    def cut(self):
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


def kubeconfig(server, user=None, *, name="main", namespace=None, current=True, **cluster):
    """A cluster's fields are given with `_` for `-`, and None leaves one out."""
    fields = {"server": server, "certificate-authority-data": encoded(AUTHORITY.certificate)}
    fields |= {key.replace("_", "-"): value for key, value in cluster.items()}
    context = {"cluster": name, "user": name} | ({"namespace": namespace} if namespace else {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {key: value for key, value in fields.items() if value}}],
        "users": [{"name": name, "user": user or {"token": name}}],
        "contexts": [{"name": name, "context": context}],
    }


def both(servers, env, *, path=None, context=None):
    """Create a ConfigMap with kubectl, then with our client. Return what the servers saw of each."""
    program = programs.find("kubectl")
    # kubectl's last resort is localhost:8080, which is not ours to call.
    env = {"PATH": os.environ["PATH"], "KUBERNETES_MASTER": "https://127.0.0.1:0"} | env
    flags = [f"--{flag}={value}" for flag, value in (("kubeconfig", path), ("context", context)) if value]

    def kubectl():
        command = [program, *flags, "create", "configmap", "a", "--validate=false"]
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    async def create():
        async with connect(CredentialSource(path, context)) as (connection, client):
            await client.call("POST", f"/api/v1/namespaces/{connection.credentials.namespace}/configmaps", {})

    def ours():
        with mock.patch.dict(os.environ, env, clear=True), suppress(UserError, KubeError):
            asyncio.run(create())
            return True
        return False

    def seen(call):
        for server in servers:
            server.calls.clear()
        succeeded = call()
        calls = {key: value for server in servers for each in server.calls for key, value in each.items()}
        return calls if succeeded else REFUSED

    return seen(kubectl), seen(ours)


def in_namespaces(function, *arguments):
    """Call a test module's function where the only network is a private loopback, and mounts are private."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    try:
        subprocess.run([*unshare, "ip", "link", "set", "lo", "up"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this needs `unshare`, `ip` and user namespaces")
    script = (
        "import json, runpy, subprocess, sys; subprocess.run('ip link set lo up'.split(), check=True); "
        "print('\\n' + json.dumps(runpy.run_path(sys.argv[1])[sys.argv[2]](*sys.argv[3:])))"
    )
    command = [*unshare, sys.executable, "-c", script, function.__code__.co_filename, function.__name__]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    ended = subprocess.run([*command, *map(str, arguments)], env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])
