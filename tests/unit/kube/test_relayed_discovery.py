"""When another client's request for a discovery document reaches the API server."""

import asyncio

import pytest

from watchkeeper.kube.discovery import Discovery, Reader
from watchkeeper.kube.transport import Request, Response


class Counter:
    calls = 0

    async def send(self, request):
        self.calls += 1
        return Response(200, str(self.calls).encode())


@pytest.mark.parametrize(
    ("habit_seconds", "kinds_changed", "documents"),
    [(0, False, [1, 2, 3, 4]), (3600, False, [1, 2, 2, 2]), (3600, True, [1, 2, 3, 4])],
)
def test_asking_again_gets_a_new_document_unless_it_is_a_habit(habit_seconds, kinds_changed, documents):
    server, reader = Counter(), Reader(habit_seconds)
    discovery = Discovery(server)
    discovery.forget_documents(kinds_changed=kinds_changed)

    async def ask(*readers):
        return [int((await discovery.relay(Request("GET", "/apis"), server, each)).body) for each in readers]

    assert asyncio.run(ask(Reader(), *[reader] * 4))[1:] == documents
