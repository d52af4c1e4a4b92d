"""One webhook's content, and the conditions under which it is called."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import structlog

from watchkeeper.kube.built_in import REVIEW_GROUPS
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.transport import Request, Response
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.proxy.session import Gate, Session, admit_all
from watchkeeper.proxy.target import may_change_state, parse_target
from watchkeeper.support.errors import UserError
from watchkeeper.support.logs import masked_by
from watchkeeper.support.metrics import counter

log = structlog.get_logger("webhooks")
T = TypeVar("T")

_ADMISSION_PANICS = counter("controller_runtime_webhook_panics", "Crashes in admission.")
_CONVERSION_PANICS = counter("controller_runtime_conversion_webhook_panics", "Crashes in conversion.")
_NOT_DECLARED = "a webhook may write only if it declares `sideEffects: NoneOnDryRun` in watches.yaml"
_DRY_RUN = "a webhook may not write during a dry run; skip the write when `dry_run` is true"


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None
    code: int = 403  # The status code of a refusal.
    warnings: Sequence[str] = ()
    changed: Obj | None = None  # The whole object as a mutating webhook wants it.


class HookFailed(Exception):
    """The content crashed or ran out of time. The message names it and is masked."""

    def __init__(self, message: str, code: int = 500) -> None:
        super().__init__(message)
        self.code = code


class Runner(ABC):
    """Calls a playbook, a role or a function. It leaves its arguments unchanged, and may be cancelled."""

    slots: int  # How many calls it takes at once.

    @abstractmethod
    async def admit(self, request: Obj, session: Session) -> Verdict: ...

    @abstractmethod
    async def convert(self, obj: Obj, api_version: str, session: Session) -> object: ...


class Hook:
    """Each webhook has its own concurrency limit, so reconciles and other webhooks never delay it."""

    def __init__(self, gvk: GVK, webhook: Webhook, runner: Runner, proxy: Proxy) -> None:
        self.gvk = gvk
        self.webhook = webhook
        self.runner = runner
        self.name = f"{webhook.type} webhook {webhook.content}"
        self._proxy = proxy
        self._free = asyncio.Semaphore(runner.slots)
        self._calls: set[asyncio.Task[object]] = set()

    async def call(
        self, work: Callable[[Session], Awaitable[T]], seconds: float, *, dry_run: bool = False
    ) -> T:
        """Do `work` in a session of its own, or raise HookFailed."""
        # A separate task lets us answer at the timeout, without waiting for the content to stop.
        task = asyncio.create_task(self._in_session(work, dry_run))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        try:
            finished, _ = await asyncio.wait([task], timeout=seconds)
        finally:
            task.cancel()
        if not finished:
            message = f"{self.name} timed out after {seconds:.3g}s; make it faster or raise `timeoutSeconds`"
            log.error(f"The {message}")
            raise HookFailed(message)
        if task.cancelled():
            raise HookFailed(f"{self.name} failed: it was cancelled")
        return task.result()

    async def _in_session(self, work: Callable[[Session], Awaitable[T]], dry_run: bool) -> T:
        async with self._free, self._proxy.session(None, gate=self._gate(dry_run)) as session:
            with masked_by(mask := session.ledger.mask):
                try:
                    return await work(session)
                except Exception as error:
                    raise HookFailed(mask(f"{self.name} failed: {self._report(error)}")) from None

    def _report(self, error: Exception) -> str:
        if isinstance(error, UserError | KubeError):
            log.error(f"The {self.name} failed", error=str(error))
            return str(error)
        (_CONVERSION_PANICS if self.webhook.type == "conversion" else _ADMISSION_PANICS).inc()
        log.error(f"The {self.name} crashed", exc_info=error)
        return f"{type(error).__name__}: {error}"

    def _gate(self, dry_run: bool) -> Gate:
        is_declared = self.webhook.side_effects == "NoneOnDryRun"
        if is_declared and not dry_run:
            return admit_all

        def read_only(request: Request) -> Response | None:
            if not may_change_state(request):
                return None
            if (target := parse_target(request)) and target.group in REVIEW_GROUPS:
                return None
            return Response.refusal(403, _DRY_RUN if is_declared else _NOT_DECLARED)

        return read_only
