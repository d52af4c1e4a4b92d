"""Talks to a webhook server as the API server does, and registers it with the sandbox."""

import base64
import http.client
import json
import socket
import ssl
from contextlib import closing
from dataclasses import dataclass, field

from watchkeeper.kube.errors import ApiError
from watchkeeper.sandbox.processes import LOOPBACK, free_ports
from watchkeeper.support.certificates import KeyPair, create_authority, issue

JSON = {"Content-Type": "application/json"}


@dataclass
class Server:
    """Where an operator is to serve its webhooks, and the CA that vouches for it."""

    port: int = field(default_factory=lambda: free_ports(1)[0])
    authority: KeyPair = field(default_factory=lambda: create_authority("test-ca"))

    @property
    def flags(self):
        return [f"--webhook-host={LOOPBACK}", f"--webhook-port={self.port}"]

    def write_certificate(self, folder):
        pair = issue(self.authority, "test", hosts=[LOOPBACK])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tls.crt").write_bytes(pair.certificate)
        (folder / "tls.key").write_bytes(pair.key)
        return pair

    def client_config(self, path):
        bundle = base64.b64encode(self.authority.certificate).decode()
        return {"url": f"https://{LOOPBACK}:{self.port}{path}", "caBundle": bundle}

    def connect(self):
        context = ssl.create_default_context(cadata=self.authority.certificate.decode())
        return http.client.HTTPSConnection(LOOPBACK, self.port, context=context, timeout=60)

    def post(self, path, body, headers=JSON):
        """Return the HTTP status and the review that came back."""
        with closing(self.connect()) as connection:
            connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def ask(self, path, obj=None, **request):
        status, answer = self.post(path, review(obj, **request))
        assert (status, answer["response"]["uid"]) == (200, "u-1")
        return answer["response"]

    def certificate(self):
        """Return the one that a new connection is shown."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with context.wrap_socket(socket.create_connection((LOOPBACK, self.port), timeout=60)) as connection:
            return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode()


def review(obj=None, version="v1", **request):
    request = {"uid": "u-1", "operation": "CREATE", "object": obj, **request}
    return {"apiVersion": f"admission.k8s.io/{version}", "kind": "AdmissionReview", "request": request}


def patch_of(response):
    assert response["patchType"] == "JSONPatch"
    return json.loads(base64.b64decode(response["patch"]))


def refusal(call, *args, **kwargs):
    """Return the API server's message, or None if it accepted the call."""
    try:
        call(*args, **kwargs)
    except ApiError as error:
        return str(error)
    return None
