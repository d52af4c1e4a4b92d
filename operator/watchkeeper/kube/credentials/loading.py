"""Where the cluster is and who we are to it, chosen as kubectl does."""

import os
import re
import ssl
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from watchkeeper.kube.credentials.identity import (
    Identity,
    basic_authorization,
    identify,
    impersonation_headers,
)
from watchkeeper.kube.credentials.kubeconfig import Context, Entry, find_context, kubeconfig_paths
from watchkeeper.kube.credentials.proxies import checked_proxy, proxy_from_environment
from watchkeeper.kube.errors import ApiError, failure_status
from watchkeeper.support.errors import UserError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\n-\x1f\x7f]")


@dataclass(frozen=True)
class Credentials:
    server: str
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy_url: str | None = field(repr=False)
    context: str  # The kubeconfig's context; empty for the pod's account.
    namespace: str  # The context's namespace, or the pod's.
    stale_at: float  # On the monotonic clock.
    tls_material: tuple[object, ...] = field(repr=False)
    impersonation: tuple[tuple[str, str], ...] = ()

    @property
    def route(self) -> str:
        """The server and any proxy, without its password, for people to read."""
        proxy = f" through the proxy {URL(self.proxy_url).origin()}" if self.proxy_url else ""
        return self.server + proxy

    def impersonation_for(self, header_names: Iterable[str]) -> tuple[tuple[str, str], ...]:
        """Return the headers to add. A call's own would widen or replace the kubeconfig's identity."""
        if self.impersonation and any(name.lower().startswith("impersonate-") for name in header_names):
            message = "the operator's kubeconfig sets `as`, so a run cannot impersonate anyone else"
            raise ApiError(403, failure_status(403, message))
        return self.impersonation


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


@dataclass(frozen=True)
class CredentialSource:
    """A kubeconfig's context if there is one, else the pod's account."""

    kubeconfig: Path | None = None
    context: str | None = None

    def load(self, previous: Credentials | None = None) -> Credentials:
        """Read the credentials afresh. This blocks, since it may run an exec plugin.

        With `previous` they are for the same context and server: no edit moves a process to another cluster.
        """
        name = previous.context if previous else self.context
        paths = [] if previous and not name else kubeconfig_paths(self.kubeconfig)
        may_use_pod = in_pod() and not name and not self.kubeconfig
        if not paths and not may_use_pod:
            place = self.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
            raise UserError(
                f"no kubeconfig at {place}{f' for the context {name}' if name else ''}; "
                "name one with --kubeconfig or KUBECONFIG, or use `operator up local --sandbox`"
            )
        with _explained(os.pathsep.join(map(str, paths))):
            if context := find_context(paths, name):
                return _credentials(context, previous)
            if not may_use_pod:
                raise UserError("no current-context is set; choose one with --context")
        with _explained("the pod's service account"):
            return _credentials(_pod_context(), previous)


def _has_service_account() -> bool:
    token = _SERVICE_ACCOUNT / "token"
    return in_pod() and bool(os.environ.get("KUBERNETES_SERVICE_PORT")) and os.path.isfile(token)  # noqa: PTH113


def _pod_context() -> Context:
    if not _has_service_account():
        raise UserError(
            "it needs KUBERNETES_SERVICE_PORT and a token; mount that with automountServiceAccountToken"
        )
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    cluster = {"server": f"https://{f'[{host}]' if ':' in host else host}:{port}"}
    if (_SERVICE_ACCOUNT / "ca.crt").exists():
        cluster["certificate-authority"] = "ca.crt"
    return Context("", "", Entry(cluster, _SERVICE_ACCOUNT), Entry({"tokenFile": "token"}, _SERVICE_ACCOUNT))


def _default_namespace() -> str:
    """In a pod kubectl takes the pod's, also for a context that names none."""
    if not _has_service_account():
        return "default"
    file = _SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.exists() and file.read_text().strip()) or "default"


def _credentials(context: Context, previous: Credentials | None) -> Credentials:
    cluster, url = context.cluster, _server_url(context.cluster)
    port = f":{url.explicit_port}" if url.explicit_port else ""
    server = f"{url.scheme}://{url.host_subcomponent}{port}{url.raw_path.rstrip('/')}"
    if previous and server != previous.server:
        raise UserError(f"the context {context.name} now names {server}; restart to use that cluster")
    if named := cluster.get("proxy-url"):
        proxy: str | None = checked_proxy(named, "proxy-url")
    else:
        proxy = proxy_from_environment(url, os.environ)
    impersonation = impersonation_headers(context.user)
    authority, insecure = cluster.read("certificate-authority"), bool(cluster.get("insecure-skip-tls-verify"))
    if authority and insecure:
        raise UserError("certificate-authority and insecure-skip-tls-verify are both set; remove one")
    # Like kubectl, we send the user's credentials only over TLS.
    identity = identify(context.user, cluster) if url.scheme == "https" else Identity()
    authorization = basic_authorization(url.user, url.password) if url.user else identity.authorization
    for header, value in (("Authorization", authorization or ""), *impersonation):
        if _CONTROL_CHARACTER.search(value):
            raise UserError(f"the value for the header {header} holds a line break or a control character")
    material = (authority, insecure, identity.certificate, identity.key)
    return Credentials(
        server=server,
        authorization=authorization,
        # Connections are pooled by TLS context, so a new one is made only for new certificates.
        tls=previous.tls if previous and previous.tls_material == material else _tls_context(*material),
        tls_server_name=cluster.get("tls-server-name") or None,
        proxy_url=proxy,
        context=context.name,
        namespace=context.namespace or _default_namespace(),
        stale_at=time.monotonic() + identity.fresh_seconds,
        tls_material=material,
        impersonation=impersonation,
    )


def _server_url(cluster: Entry) -> URL:
    text = cluster.get("server") or ""
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError("the cluster's server must be a URL such as https://HOST:6443")
    return url


def _tls_context(authority: bytes, insecure: bool, certificate: bytes, key: bytes) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    except ssl.SSLError as error:
        raise UserError("certificate-authority holds no certificate in PEM") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many cluster CAs lack extensions that it demands.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts any certificate given, root or not.
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile() as pair:  # The ssl module reads keys only from files.
            pair.write(certificate + b"\n" + key)
            pair.flush()
            try:
                context.load_cert_chain(pair.name, password="")  # Without one, OpenSSL may prompt.
            except ssl.SSLError as error:
                raise UserError("client-certificate and client-key are not a plain pair in PEM") from error
    return context


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        raise UserError(f"cannot load credentials from {source}: {error}") from error
