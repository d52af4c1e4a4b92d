"""A server on loopback that is both a chart repository and an OCI registry."""

import base64
import hashlib
import http.server
import io
import json
import tarfile
import tempfile

import pytest

from helpers import write_files
from loopback_servers import _Listener


@pytest.fixture
def own_helm_home(tmp_path_factory, monkeypatch):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"HELM_{name}_HOME", str(tmp_path_factory.mktemp("helm")))


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class _Serving(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(self.path)
        body, login = self.server.pages.get(self.path.partition("?")[0], b""), self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            self.send_error(401)
            return
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Docker-Content-Digest", _digest(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class ChartServer(_Listener):
    """A chart is in the repository at `url`, and at oci://ADDRESS/charts/NAME."""

    def __init__(self):
        super().__init__(_Serving, None, "127.0.0.1")
        self.address = f"127.0.0.1:{self.port}"
        self.pages, self._entries = {}, {}
        self.login = None  # With USER:PASSWORD here, every request must give it.

    def publish(self, files):
        metadata = files["Chart.yaml"]
        name, version, packed = metadata["name"], metadata["version"], io.BytesIO()
        with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(write_files(folder, files), name)
        self.pages[f"/{name}-{version}.tgz"] = packed.getvalue()
        entries = self._entries.setdefault(name, [])
        entries.append(metadata | {"urls": [f"{name}-{version}.tgz"]})
        self.pages["/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": self._entries}).encode()

        base = f"/v2/charts/{name}"
        config = self._blob(base, "config.v1+json", json.dumps(metadata).encode())
        layer = self._blob(base, "chart.content.v1.tar+gzip", packed.getvalue())
        manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}).encode()
        self.pages |= {f"{base}/manifests/{tag}": manifest for tag in (version, _digest(manifest))}
        self.pages[f"{base}/tags/list"] = json.dumps({"tags": [each["version"] for each in entries]}).encode()

    def _blob(self, base, media_type, data):
        self.pages[f"{base}/blobs/{_digest(data)}"] = data
        return {
            "mediaType": f"application/vnd.cncf.helm.{media_type}",
            "digest": _digest(data),
            "size": len(data),
        }
