"""The proxy's HTTP side: finds the caller's session, and relays."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from watchkeeper.kube import codec
from watchkeeper.kube.connection import Connection, end_to_end_headers, read_response
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.transport import HOP_HEADERS, Request, Response
from watchkeeper.proxy import bodies
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import Target, parse_target
from watchkeeper.proxy.tunnel import tunnel

# The API server's own limit is 3 MiB; the rest is room for pods behind the `proxy` subresource.
MAX_BODY_BYTES = 32 << 20
_NOT_FORWARDED = HOP_HEADERS | {"authorization", "accept", "accept-encoding"}


@dataclass(frozen=True, repr=False)
class Relay:
    connection: Connection
    by_token: Mapping[str, Session]
    by_name: Mapping[str, Session]  # By the name in a client's certificate.

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        session = self._session_of(incoming)
        if session is None:
            return _answer(
                Response.refusal(401, "this proxy serves only the operator's runs, while they last")
            )
        try:
            request = await _read(incoming)
            target = parse_target(request)
            if target and ((target.streams and session.relays_streams) or "Upgrade" in request.headers):
                return await self._long_call(session, incoming, request, target)
            return _answer(await session.send(request))
        except web.HTTPRequestEntityTooLarge:
            return _answer(Response.refusal(413, f"the request is larger than {MAX_BODY_BYTES >> 20} MiB"))
        except ApiError as error:
            return _answer(Response.refusal(error.status, str(error)))
        except (KubeError, OSError, EOFError) as error:
            return _answer(Response.refusal(502, str(error) or "the API server did not answer"))

    def _session_of(self, incoming: web.BaseRequest) -> Session | None:
        """As at the API server, a certificate comes before a token."""
        if certificate := incoming.get_extra_info("peercert"):
            return self.by_name.get(dict(certificate["subject"][-1])["commonName"])
        return self.by_token.get(incoming.headers.get("Authorization", "").partition(" ")[2])

    async def _long_call(
        self, session: Session, incoming: web.BaseRequest, request: Request, target: Target
    ) -> web.StreamResponse:
        if refusal := session.gate(request):
            return _answer(refusal)
        task = asyncio.current_task()
        assert task is not None
        session.streams.add(task)
        try:
            if "Upgrade" not in request.headers:
                return await self._stream(session, incoming, request, target)
            session.streamed(request, target, 101)
            credentials = await self.connection.fresh_credentials()
            refusal = await tunnel(incoming, request.body, credentials, lambda: not session.gate(request))
            if refusal is None:
                raise asyncio.CancelledError  # The connection is gone, so aiohttp must send nothing more.
            session.ledger.called(target, refusal.status, refusal.body)
            return _answer(refusal)
        finally:
            session.streams.discard(task)

    async def _stream(
        self, session: Session, incoming: web.BaseRequest, request: Request, target: Target
    ) -> web.StreamResponse:
        async with self.connection.stream(request._replace(timeout=None)) as answer:
            if answer.status == 403:
                refusal = await read_response(answer)
                session.ledger.called(target, refusal.status, refusal.body)
                return _answer(refusal)
            session.streamed(request, target, answer.status)
            outgoing = web.StreamResponse(status=answer.status, headers=end_to_end_headers(answer))
            if content_type := answer.headers.get("Content-Type"):
                outgoing.headers["Content-Type"] = content_type
            await outgoing.prepare(incoming)
            unread = b""
            try:
                async for chunk in answer.content.iter_any():
                    if target.holds_secrets and answer.content_type.endswith("json"):
                        *events, unread = (unread + chunk).split(b"\n")
                        session.ledger.mask.learn([codec.loads(event) for event in events if event])
                    await outgoing.write(chunk)
            except Exception as error:
                raise asyncio.CancelledError from error  # Cut the caller off, or its answer would look whole.
            return outgoing


async def _read(incoming: web.BaseRequest) -> Request:
    path, _, query = incoming.raw_path.partition("?")
    headers: dict[str, str] = {}
    for name, value in incoming.headers.items():
        if name.lower() not in _NOT_FORWARDED:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if upgrade := incoming.headers.get("Upgrade"):
        headers["Upgrade"] = upgrade
    if incoming.headers.get("Expect", "").lower() == "100-continue":
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        incoming.writer.output_size = 0
    body = await incoming.clone(client_max_size=MAX_BODY_BYTES).read() if incoming.body_exists else b""
    content_type = incoming.headers.get("Content-Type", "")
    accept = bodies.without_protobuf(incoming.headers.get("Accept", ""))
    return Request(incoming.method, path, query, body, content_type, accept, headers)


def _answer(response: Response) -> web.Response:
    headers = list(response.headers)
    if response.content_type:
        headers.append(("Content-Type", response.content_type))
    return web.Response(status=response.status, body=response.body, headers=headers)
