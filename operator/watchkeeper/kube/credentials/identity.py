"""Who a kubeconfig's user is to the API server: a token, a password, a certificate, and whom it acts as."""

import base64
import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from watchkeeper.kube.credentials.exec_plugin import run_plugin
from watchkeeper.kube.credentials.kubeconfig import Entry
from watchkeeper.support.errors import UserError

_REREAD_SECONDS = 60.0


@dataclass(frozen=True)
class Identity:
    authorization: str | None = field(default=None, repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    fresh_seconds: float = _REREAD_SECONDS


def identify(user: Entry, cluster: Entry) -> Identity:
    """This blocks, since it may run an exec plugin."""
    certificate = user.read("client-certificate")
    key = user.read("client-key") if certificate else b""
    if certificate and not key:
        raise UserError("client-certificate needs client-key or client-key-data")
    if user.get("auth-provider") and user.get("exec"):
        raise UserError("auth-provider and exec are both set; remove one")
    token = _token(user)
    if token and (user.get("username") or user.get("password")):
        raise UserError("a token and username or password are both set; remove one")
    if user.get("username"):
        return Identity(basic_authorization(user.get("username"), user.get("password")), certificate, key)
    if not token and user.get("auth-provider"):
        token = _oidc_token(user)
    if token or certificate or not user.get("exec"):  # As for kubectl, any of these comes before a plugin.
        return Identity(f"Bearer {token}" if token else None, certificate, key)
    issued = run_plugin(user, cluster)
    # A plugin may be slow or prompt, so with no expiry it runs again only after a 401.
    seconds = math.inf if issued.expires_at is None else max(1.0, (issued.expires_at - time.time()) * 0.8)
    authorization = f"Bearer {issued.token}" if issued.token else None
    return Identity(authorization, issued.certificate, issued.key, seconds)


def impersonation_headers(user: Entry) -> tuple[tuple[str, str], ...]:
    details = [("Impersonate-Uid", user.get("as-uid"))] if user.get("as-uid") else []
    details += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for name, values in (user.get("as-user-extra") or {}).items():
        escaped = quote(name, safe="!#$&'*+^`|")
        details += [(f"Impersonate-Extra-{escaped}", value) for value in values or ()]
    if details and not user.get("as"):
        raise UserError("as-uid, as-groups and as-user-extra need a user's name in `as`")
    return (("Impersonate-User", user.get("as")), *details) if user.get("as") else ()


def basic_authorization(name: str, password: str | None) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password or ''}".encode()).decode()


def _token(user: Entry) -> str:
    """The file comes first, because it is the one that gets renewed."""
    written: str = (user.get("token") or "").strip()
    try:
        token = user.read("tokenFile").decode(errors="replace").strip() or written
    except UserError:
        if not written:
            raise
        return written
    if user.get("tokenFile") and not token:
        raise UserError(f"tokenFile {user.path(user.get('tokenFile'))} is empty")
    return token


def _oidc_token(user: Entry) -> str:
    """Renewing is left to kubectl: it spends the refresh token, whose successor must be saved in the file."""
    provider = user.get("auth-provider")
    if provider.get("name") != "oidc":
        raise UserError(f"auth-provider {provider.get('name')} is not supported; use its exec plugin")
    token: str = (provider.get("config") or {}).get("id-token") or ""
    with suppress(LookupError, TypeError, ValueError):
        if json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time():
            return token
    raise UserError(
        "auth-provider oidc has no id-token that is still valid, and its refresh-token is not supported; "
        "run any kubectl command to renew it, or use an exec plugin such as kubelogin"
    )
