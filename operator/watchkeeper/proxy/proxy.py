"""Hands out sessions, and serves them on loopback."""

import os
import secrets
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import orjson
from aiohttp import web

from watchkeeper.kube.connection import Connection
from watchkeeper.kube.discovery import Discovery
from watchkeeper.kube.transport import Request, Response, Transport
from watchkeeper.proxy.caches import Caches
from watchkeeper.proxy.ownership import Owner, Policy
from watchkeeper.proxy.server import Relay
from watchkeeper.proxy.session import Gate, Session, admit_all
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.support.certificates import KeyPair

_HOST = "127.0.0.1"


class Interceptor(Transport, Protocol):
    """Stands in for the API server. It answers watches and logs too, as whole calls."""

    discovery: Discovery

    def gate(self, request: Request) -> Response | None:
        """Return a refusal, or None. This is its only say over tunnels, which don't come through `send`."""


class Proxy:
    def __init__(
        self,
        connection: Connection,
        discovery: Discovery,
        workspace: Path,
        port: int = 0,
        interceptor: Interceptor | None = None,
    ) -> None:
        self._interceptor = interceptor
        self._port = port
        self.url = ""
        self.ca_file = workspace / "proxy-ca.crt"
        self.session_listeners: list[Callable[[Session], None]] = []  # Called as each one opens.
        self.caches = Caches()
        self._upstream = self.caches.observing(connection)
        self._authority: KeyPair | None = None
        self._connection = connection
        self._discovery = discovery
        self._sessions: dict[str, Session] = {}
        self._certified: dict[str, Session] = {}  # By the name in the certificate.
        self._certificate_files: dict[Session, dict[str, Path]] = {}  # By that name too.
        self._runner: web.ServerRunner | None = None

    async def listen(self) -> None:
        """Serve subprocesses. It is TLS because kubectl and helm send no token over plain HTTP."""
        if self._runner:
            return
        # Imported late: it is large, and handlers never need it.
        from watchkeeper.support import certificates

        authority = certificates.create_authority("watchkeeper-proxy-ca")
        pair = certificates.issue(authority, "watchkeeper-proxy", hosts=[_HOST, "localhost"])
        self._authority = authority
        self.ca_file.write_bytes(authority.certificate)
        context = pair.server_context()
        context.num_tickets = 0  # No run resumes a session, and each ticket costs a copy of its certificate.
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=authority.certificate.decode())
        relay = Relay(self._connection, self._sessions, self._certified)
        server = web.Server(relay.handle, handler_cancellation=True, access_log=None, max_line_size=1 << 20)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, _HOST, self._port, ssl_context=context).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on port {self._port}: {error.strerror}; change --proxy-port"
            ) from error
        self.url = f"https://{_HOST}:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    @asynccontextmanager
    async def session(
        self,
        owner: Owner | None,
        policy: Policy | None = None,
        *,
        gate: Gate = admit_all,
        interceptor: Interceptor | None = None,
    ) -> AsyncIterator[Session]:
        """Give one run its identity. An `interceptor` serves this run alone, in place of the proxy's."""
        discovery = interceptor.discovery if interceptor else self._discovery
        interceptor = interceptor or self._interceptor
        session = Session(owner, policy or Policy(), interceptor or self._upstream, gate, discovery)
        session.caches, session.may_read_caches = self.caches, interceptor is None
        if interceptor:
            session.gate = lambda request: interceptor.gate(request) or gate(request)
            session.relays_streams = False
        self._sessions[session.token] = session
        try:
            for listener in self.session_listeners:
                listener(session)
            yield session
        finally:
            del self._sessions[session.token]
            for name, file in self._certificate_files.pop(session, {}).items():
                del self._certified[name]
                with suppress(OSError):
                    file.unlink()
            await session.close()

    def write_kubeconfig(self, session: Session, path: Path) -> None:
        """Write the file that points a subprocess at its session. Like upstream's, it names no namespace.

        It logs in with a certificate. A token would go along to any other server that a task names, and with
        a token the Python client would quietly put this server in that one's place.
        """
        assert self._authority, "the proxy is not listening"
        if not self.ca_file.exists():  # A cleaner of temporary files may have removed it.
            self.ca_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.ca_file.write_bytes(self._authority.certificate)
        # The token is masked only once it is written, so that most runs of a handler have nothing to mask.
        session.ledger.mask.add(session.token)
        pem = str(self._certify(session, self._authority))
        name = "watchkeeper"
        # An empty `proxy-url` keeps the Python client from taking one from the environment.
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file), "proxy-url": ""}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [
                {"name": f"{name}-token", "user": {"token": session.token}},  # For a script to read.
                {"name": name, "user": {"client-certificate": pem, "client-key": pem}},
            ],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        _write_private(path, orjson.dumps(config))

    def _certify(self, session: Session, authority: "KeyPair") -> Path:
        """Write a certificate and key that stand for the session while it lasts."""
        from watchkeeper.support import certificates

        name = f"watchkeeper-run-{secrets.token_hex(8)}"
        pair, file = certificates.issue(authority, name), self.ca_file.with_name(f"{name}.pem")
        if session.token in self._sessions:
            self._certified[name] = session
            self._certificate_files.setdefault(session, {})[name] = file
            _write_private(file, pair.certificate + pair.key)
        return file


def _write_private(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
