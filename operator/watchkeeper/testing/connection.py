"""The async client on a thread of its own, so that blocking code can call it from anywhere."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.kind_names import kinds_named
from watchkeeper.kube.objects import GVK

T = TypeVar("T")


class BlockingConnection:
    def __init__(self, kubeconfig: Path | None) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="test-client", daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self._built_in: dict[str, list[GVK]] = {}
        try:
            connection, self.client = self.run(
                self._stack.enter_async_context(connect(CredentialSource(kubeconfig)))
            )
        except BaseException:
            self.close()
            raise
        self.client.field_manager = "test"  # To the operator, a test's writes are someone else's.
        self.namespace = connection.credentials.namespace

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        __tracebackhide__ = True
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    def kinds_named(self, kind: str) -> list[GVK]:
        """Return the preferred version of the kind in each group. A built-in kind hides others."""
        if kind in self._built_in:
            return self._built_in[kind]
        found = [gvk for gvk in self.run(kinds_named(self.client, kind)) if gvk.kind == kind]
        if built_in := [gvk for gvk in found if gvk.is_built_in]:
            return self._built_in.setdefault(kind, built_in[:1])
        return found

    def close(self) -> None:
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
