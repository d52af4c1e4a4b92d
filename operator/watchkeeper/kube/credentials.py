"""Where the cluster is and who we are to it, read by the official client's loader."""

import logging
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from watchkeeper.support.errors import UserError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60.0
_UNTIL_REFUSED = float("inf")


@dataclass(frozen=True)
class Credentials:
    server: str
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy_url: str | None
    context: str  # The kubeconfig's context; empty in a pod.
    namespace: str  # The context's namespace, or the pod's.
    stale_at: float  # On the monotonic clock.
    tls_material: tuple[object, ...] = field(repr=False)


def kubeconfig_paths(explicit: Path | None = None) -> list[Path]:
    """Return the kubeconfig files that exist, of those that kubectl would read."""
    listed = (
        [str(explicit)] if explicit else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    )
    return [path for name in listed if name and (path := Path(name).expanduser()).exists()]


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


@dataclass(frozen=True)
class CredentialSource:
    """Chooses as controller-runtime does: a named kubeconfig, else the pod's account, else the default."""

    kubeconfig: Path | None = None
    context: str | None = None

    def load(self, previous: Credentials | None = None) -> Credentials:
        """Read the credentials afresh. This blocks, since it may run an exec plugin."""
        named = self.kubeconfig or os.environ.get("KUBECONFIG")
        paths = kubeconfig_paths(self.kubeconfig)
        if in_pod() and not self.kubeconfig and not (named and paths):
            with _explained("the pod's service account", "mount its token (automountServiceAccountToken)"):
                return _load_service_account(previous)
        if not paths:
            raise UserError(
                f"no kubeconfig at {named or '~/.kube/config'}; name one with --kubeconfig or KUBECONFIG, "
                "or use `operator up local --sandbox`"
            )
        with _explained(os.pathsep.join(map(str, paths)), "check it with `kubectl cluster-info`"):
            return _load_kubeconfig(paths, self.context, previous)


def _load_service_account(previous: Credentials | None) -> Credentials:
    from kubernetes.client import Configuration
    from kubernetes.config import load_incluster_config

    loaded = Configuration()
    load_incluster_config(loaded, try_refresh_token=False)
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    return _credentials(loaded, "", namespace, previous)


def _load_kubeconfig(paths: list[Path], context: str | None, previous: Credentials | None) -> Credentials:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    merged = KubeConfigMerger(os.pathsep.join(map(str, paths))).config
    loaded = Configuration()
    with tempfile.TemporaryDirectory() as folder:  # The loader writes embedded keys to files.
        loader = KubeConfigLoader(merged, context, config_base_path=None, temp_file_path=folder)
        loader.load_and_set(loaded)
        current = loader.current_context
        namespace = current["context"].get("namespace") or "default"
        credentials = _credentials(loaded, current["name"], namespace, previous)
    if expiry := getattr(loader, "expiry", None):
        remaining = expiry.timestamp() - time.time()
        return replace(credentials, stale_at=time.monotonic() + max(1.0, remaining * 0.8))
    users = merged.safe_get("users") and merged["users"]
    user = users and users.get_with_name(current["context"].get("user"), safe=True)
    if user and "exec" in user["user"]:
        return replace(credentials, stale_at=_UNTIL_REFUSED)  # A plugin may be slow, or prompt.
    return credentials


def _credentials(loaded: Any, context: str, namespace: str, previous: Credentials | None) -> Credentials:
    files = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
    material = (loaded.verify_ssl, *(name and Path(name).read_bytes() for name in files))
    # Connections are pooled by TLS context, so a new one is made only for new certificates.
    tls = previous.tls if previous and previous.tls_material == material else _tls_context(loaded)
    token = loaded.api_key.get("BearerToken") or loaded.api_key.get("authorization")
    return Credentials(
        server=loaded.host,
        authorization=token.strip() if token else None,
        tls=tls,
        tls_server_name=getattr(loaded, "tls_server_name", None),
        proxy_url=loaded.proxy,
        context=context,
        namespace=namespace,
        stale_at=time.monotonic() + _REREAD_SECONDS,
        tls_material=material,
    )


def _tls_context(loaded: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many cluster CAs lack extensions that it demands.
    if not loaded.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if loaded.cert_file:
        context.load_cert_chain(loaded.cert_file, loaded.key_file)
    return context


@contextmanager
def _explained(source: str, fix: str) -> Iterator[None]:
    """Turn the loader's failures into one error. It only logs those of an exec plugin."""
    logged: list[str] = []

    def catch(record: logging.LogRecord) -> bool:
        if record.module != "kube_config" or record.levelno < logging.ERROR:
            return True
        logged.append(record.getMessage())
        return False

    logging.root.addFilter(catch)
    try:
        yield
    except Exception as error:
        logged.append(str(error).rstrip("."))
    finally:
        logging.root.removeFilter(catch)
    if logged:
        raise UserError(f"cannot load credentials from {source}: {'; '.join(logged)}; {fix}")
