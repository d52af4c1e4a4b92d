"""Sends the client's calls for the operator's proxy over the run's own socket, without TLS or HTTP."""

import io
import re
from http import HTTPStatus
from typing import Any

import urllib3

from ....launch import Call, Login
from ..compat import Function
from ..forkserver.events import STREAM

# What urllib3 would send as it is, and its checks would let pass.
_PLAIN_TARGET = re.compile(r"(/[\w~:,+=-][\w~:,+=.-]*)+/?(\?([\w~:,+=&./-]|%[0-9A-F]{2})*)?", re.ASCII)
_PLAIN_HEADER = re.compile(r"[\w-]+: ([!-~]([ -~]*[!-~])?)?", re.ASCII)
_MAX_BODY = 4 << 20  # The API server takes less, and the proxy has its own answer to far more.
_REASONS = {status.value: status.phrase for status in HTTPStatus}


class _Pools:
    """Stands before the client's pools of connections, and leaves them every call that is unusual."""

    def __init__(self, pools: Any, server: str) -> None:
        self._pools, self._server = pools, server

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_pools"), name)

    def request(self, method: str, url: str, **options: Any) -> Any:
        target, headers, body = url.removeprefix(self._server), options["headers"], options.get("body") or ""
        is_usual = (
            not options.get("fields")
            and options.get("timeout") is None
            and options.keys() <= {"fields", "timeout", "headers", "body", "preload_content"}
            and isinstance(body, str)
            and body.isascii()
            and len(body) < _MAX_BODY
            and _PLAIN_TARGET.fullmatch(target)
            and all(
                isinstance(text, str) and _PLAIN_HEADER.fullmatch(f"{n}: {text}")
                for n, text in headers.items()
            )
        )
        answer = STREAM.call(Call(method, target, dict(headers), body)) if is_usual else None
        if answer is None:
            return self._pools.request(method, url, **options)
        return urllib3.HTTPResponse(
            io.BytesIO(answer.body),
            urllib3.HTTPHeaderDict(answer.headers),
            answer.status,
            reason=_REASONS.get(answer.status, ""),
            preload_content=False,
            request_method=method,
        )


def make_client(original: Function, self: Any, configuration: Any) -> None:
    original(self, configuration)
    login = Login(
        configuration.host, configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
    )
    has_http_proxy = type(self.pool_manager) is not urllib3.PoolManager
    has_own_route = has_http_proxy or configuration.tls_server_name or configuration.assert_hostname
    if login == STREAM.login and not has_own_route:
        self.pool_manager = _Pools(self.pool_manager, login.server)
