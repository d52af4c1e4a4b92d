"""The certificate that the server shows, and its renewal from files."""

import asyncio
import ssl
from pathlib import Path

import structlog

from watchkeeper.support.certificates import KeyPair
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import counter

log = structlog.get_logger("webhooks")

_READS = counter("certwatcher_read_certificate", "Certificates read from files.")
_ERRORS = counter("certwatcher_read_certificate_errors", "Unusable certificate files.")
_POLL_SECONDS = 1.0  # File events miss the swap of a link, which is how a mounted Secret changes.


class ServingCertificate:
    """Each handshake gets the newest pair. Open connections are left alone."""

    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose  # It is called even when the client names no server.
        self._pair: KeyPair | None = None
        self._current = self.context

    def use(self, pair: KeyPair) -> bool:
        """Return whether it is new. Raises ssl.SSLError for an unusable pair, and keeps the old one."""
        if pair == self._pair:
            return False
        self._current, self._pair = pair.server_context(), pair
        return True

    def load(self, certificate: Path, key: Path) -> bool:
        try:
            is_new = self.use(KeyPair(certificate.read_bytes(), key.read_bytes()))
        except ssl.SSLError as error:
            raise UserError(
                f"{certificate} and {key.name} are not a certificate and its unencrypted key "
                f"in PEM ({error.reason or 'unreadable'}); replace them"
            ) from error
        except OSError as error:
            raise UserError(
                f"cannot read {error.filename}: {error.strerror}; put the webhooks' certificate there, "
                "change --webhook-cert-path, or use --webhook-managed-certs"
            ) from error
        _READS.inc(is_new)
        return is_new

    async def follow(self, certificate: Path, key: Path) -> None:
        reported = ""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if self.load(certificate, key):
                    log.info("Serving a renewed certificate")
                reported = ""
            except UserError as error:
                if str(error) != reported:
                    _ERRORS.inc()
                    log.warning("Keeping the old certificate", error=str(error))
                reported = str(error)

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, context: object) -> None:
        connection.context = self._current
