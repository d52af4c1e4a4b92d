"""The client on a thread of its own, so that blocking code can call it, with or without an event loop."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.support.tasks import Tasks

T = TypeVar("T")


class BlockingConnection:
    """Pass the coroutines of `client` to `run`."""

    def __init__(self, kubeconfig: Path | None, field_manager: str, *, monitored: bool = True) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="kube-client", daemon=True)
        self._thread.start()
        self._stack, self._tasks = AsyncExitStack(), Tasks()
        try:
            opening = connect(CredentialSource(kubeconfig), monitored=monitored)
            self.connection, self.client = self.run(self._stack.enter_async_context(opening))
        except BaseException:
            self.close()
            raise
        self._stack.push_async_callback(self._tasks.close)
        self.client.field_manager = field_manager

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        __tracebackhide__ = True
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        """Run something in the background until `close`."""
        self._loop.call_soon_threadsafe(self._tasks.spawn, work, name)

    def close(self) -> None:
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
