"""What the Secret of self-managed certificates holds, and how that changes with time. It does no I/O.

Each certificate has a CA of its own, whose key is thrown away. Renewal takes two steps, so that no
call fails: the next CA joins the bundle, and only once API servers trust it is its certificate served.
"""

import base64
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding

from watchkeeper.kube.objects import Obj
from watchkeeper.support.certificates import KeyPair, create_authority, issue

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=90)


@dataclass(frozen=True)
class Keyring:
    bundle: bytes = b""  # Every CA that API servers should trust.
    serving: KeyPair | None = None
    upcoming: KeyPair | None = None

    @classmethod
    def of(cls, secret: Obj) -> Self:
        data = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
        serving, upcoming = (
            KeyPair(data[f"{stem}.crt"], data.get(f"{stem}.key", b"")) if f"{stem}.crt" in data else None
            for stem in ("tls", "next")
        )
        return cls(data.get("ca.crt", b""), serving, upcoming)

    def secret_data(self) -> dict[str, str]:
        data = {"ca.crt": self.bundle}
        for stem, pair in (("tls", self.serving), ("next", self.upcoming)):
            if pair:
                data |= {f"{stem}.crt": pair.certificate, f"{stem}.key": pair.key}
        return {key: base64.b64encode(value).decode() for key, value in data.items()}

    def renewed(self, hosts: Sequence[str], now: datetime, *, is_trusted: bool) -> Self:
        """Take the next step of renewal. `is_trusted` says that API servers have loaded this bundle."""
        authorities = [each for each in _certificates(self.bundle) if each.not_valid_after_utc > now]
        bundle = b"".join(each.public_bytes(Encoding.PEM) for each in authorities)
        left = _time_left(self.serving, authorities, hosts, now)
        if _time_left(self.upcoming, authorities, hosts, now):
            if is_trusted or not left:
                return replace(self, bundle=bundle, serving=self.upcoming, upcoming=None)
            return replace(self, bundle=bundle)
        if left > RENEW_BEFORE:
            return replace(self, bundle=bundle, upcoming=None)
        authority = create_authority(f"watchkeeper-webhook-ca@{now.timestamp():.0f}", LIFETIME)
        fresh = issue(authority, hosts[0], hosts=hosts, lifetime=LIFETIME)
        serving, upcoming = (self.serving, fresh) if left else (fresh, None)
        return replace(self, bundle=authority.certificate + bundle, serving=serving, upcoming=upcoming)


def _time_left(
    pair: KeyPair | None, authorities: list[x509.Certificate], hosts: Sequence[str], now: datetime
) -> timedelta:
    """Return how long the pair stays valid, which is zero if it is broken, untrusted or misnamed."""
    if pair is None:
        return timedelta()
    try:
        pair.server_context()
        leaf = x509.load_pem_x509_certificate(pair.certificate)
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ssl.SSLError, ValueError, x509.ExtensionNotFound):
        return timedelta()
    issuer = next((each for each in authorities if _has_issued(each, leaf)), None)
    if issuer is None or hosts[0] not in names.get_values_for_type(x509.DNSName):
        return timedelta()
    return max(min(leaf.not_valid_after_utc, issuer.not_valid_after_utc) - now, timedelta())


def _has_issued(authority: x509.Certificate, leaf: x509.Certificate) -> bool:
    try:
        leaf.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _certificates(bundle: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []
