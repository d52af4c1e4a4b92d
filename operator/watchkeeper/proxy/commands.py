"""An exec by our own code, under the same gate and in the same ledger as a subprocess's tunnel."""

import asyncio

from aiohttp import ClientWebSocketResponse

from watchkeeper.kube.commands import Command
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import parse_target

# A WebSocket is a GET, and since Kubernetes 1.35 it needs `create` as well.
EXEC_VERBS = ("get", "create")


async def run_command(session: Session, path: str, command: Command) -> int:
    """Return the exit code. Unlike a write, this ends at once with its caller or its session."""
    request, ledger = command.request(path), session.ledger
    target, task = parse_target(request), asyncio.current_task()
    assert target and task

    def check_allowed() -> None:
        if refusal := session.gate(request):
            raise refusal.error()

    async def talk(socket: ClientWebSocketResponse) -> None:
        session.streamed(request, target, 101)
        await command.talk(socket, check_allowed)

    ledger.mention(target, target.namespace, target.name)
    session.streams.add(task)
    try:
        response = session.gate(request) or await session.onlooker.transport.send(request._replace(talk=talk))
    finally:
        session.streams.discard(task)
    if response.status == 101:
        return command.exit_code()
    ledger.called(target, response.status)
    ledger.answered(target, response.status)
    if response.status == 403 and any(
        f" cannot {verb} resource ".encode() in response.body for verb in EXEC_VERBS
    ):
        ledger.denied.update(target._replace(verb=verb) for verb in EXEC_VERBS)
    raise response.error()
