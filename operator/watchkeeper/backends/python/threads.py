"""Runs users' functions away from the operator's loop.

Each call has a thread to itself, and a coroutine has that thread's loop to itself. So whatever one
of them blocks on, it holds up nothing else. The threads are daemons, and never delay the exit.
"""

import asyncio
import contextvars
import inspect
import queue
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent import futures
from contextlib import suppress
from typing import Any

from watchkeeper.backends.python import watchdog

_IDLE_SECONDS = 30.0
_OUR_THREADS = ("handler", "asyncio")

# Called in the job's thread for a task that it left running, or with True for one whose crash it ignored.
OnUnfinished = Callable[[bool], None]


class Job:
    """One call. `finished` is set once nothing of it runs any more, whether or not it was cancelled."""

    def __init__(self, function: Callable[[], Any], on_unfinished: OnUnfinished) -> None:
        self._on_unfinished = on_unfinished
        self.finished: futures.Future[Any] = futures.Future()
        self.finished.set_running_or_notify_cancel()  # A waiter that gives up must not mark it as done.
        self._function = function
        self._context = contextvars.copy_context()  # Logs stay masked, and name the resource.
        self._cancelled = False
        self._task: asyncio.Task[Any] | None = None
        self._thread = 0

    def cancel(self) -> None:
        """Cancel a coroutine at its next await. Nothing can stop a plain function."""
        self._cancelled = True
        if task := self._task:
            with suppress(RuntimeError):  # It has ended, and its loop is closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def stack(self) -> traceback.StackSummary:
        frame = sys._current_frames().get(self._thread)
        return traceback.extract_stack(frame) if frame else traceback.StackSummary()

    def run(self, worker: "_Worker") -> Callable[[], None]:
        """Call the function, and return a callback that publishes its result."""
        self._thread = threading.get_ident()
        try:
            result = self._context.run(self._function)
            if result is not None and inspect.isawaitable(result):
                self._task = worker.loop.create_task(_awaited(result), context=self._context)
                if self._cancelled:
                    worker.loop.call_soon(self._task.cancel)
                result = worker.complete(self._task, self._on_unfinished)
        except BaseException as error:
            failure = error
            return lambda: self.finished.set_exception(failure)
        finally:
            # These refer back to this job, and a cycle would keep all that the run read.
            del self._function, self._on_unfinished
        return lambda: self.finished.set_result(result)


def start(function: Callable[[], Any], on_unfinished: OnUnfinished = lambda _: None) -> Job:
    """There is no limit here: the scheduler caps runs, and each resource has one thread at most."""
    job = Job(function, on_unfinished)
    with _lock:
        worker = _idle.pop() if _idle else None
    (worker or _Worker()).jobs.put(job)
    return job


async def wait(job: Job) -> None:
    """Return once the job has finished, however it did."""
    loop = asyncio.get_running_loop()
    finished = loop.create_future()

    def wake() -> None:
        if not finished.done():
            finished.set_result(None)

    def publish(_: object) -> None:
        with suppress(RuntimeError):  # The operator has stopped.
            loop.call_soon_threadsafe(wake)

    job.finished.add_done_callback(publish)
    await finished


class _Worker:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._executor = DaemonExecutor()
        threading.Thread(target=self._serve, name="handler", daemon=True).start()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(self._executor)
        return self._loop

    def complete(self, task: asyncio.Task[Any], on_unfinished: OnUnfinished) -> Any:
        """Run a task, and then end what it left behind."""

        def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
            if "future" in context and "exception" in context:
                on_unfinished(True)
            loop.default_exception_handler(context)

        self.loop.set_exception_handler(report)
        try:
            with watchdog.watching(self.loop):
                return self.loop.run_until_complete(task)
        finally:
            if not all(leftover.cancelling() for leftover in asyncio.all_tasks(self.loop)):
                on_unfinished(False)
            while leftovers := asyncio.all_tasks(self.loop):
                for leftover in leftovers:
                    leftover.cancel()
                with suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_until_complete(asyncio.gather(*leftovers, return_exceptions=True))
            self._executor.wait()
            self.loop.set_exception_handler(None)

    def _serve(self) -> None:
        while job := self._next():
            publish = job.run(self)
            with _lock:  # Do this before publishing, so that the next run finds the thread free.
                _idle.append(self)
            publish()
            del job, publish
        if self._loop:
            self._loop.close()

    def _next(self) -> Job | None:
        with suppress(queue.Empty):
            return self.jobs.get(timeout=_IDLE_SECONDS)
        with _lock:
            if self in _idle:
                _idle.remove(self)
                return None
        return self.jobs.get()  # `start` chose this worker just as it timed out.


class DaemonExecutor(futures.ThreadPoolExecutor):
    """Serves `asyncio.to_thread`. The standard executor's threads would be joined at exit."""

    def __init__(self) -> None:
        super().__init__()
        self._running: set[futures.Future[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        finished = start(lambda: function(*args, **kwargs)).finished
        self._running.add(finished)
        finished.add_done_callback(self._running.discard)
        return finished

    def wait(self) -> None:
        if self._running:
            futures.wait(self._running.copy())


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


_lock = threading.Lock()
_idle: list[_Worker] = []


class _CrashCounter:
    def __init__(self, report: Callable[[threading.ExceptHookArgs], object]) -> None:
        self.count = 0
        self._report = report

    def __call__(self, crash: threading.ExceptHookArgs) -> None:
        self.count += 1
        self._report(crash)


class ThreadWatch:
    """Notices threads that crash, or outlive a handler. Python can't say whose they are, so all count."""

    def __init__(self) -> None:
        hook = threading.excepthook  # A library may have set its own since the last run.
        self._crashes = hook if isinstance(hook, _CrashCounter) else _CrashCounter(hook)
        threading.excepthook = self._crashes
        self._crashes_before = self._crashes.count
        self._before = threading.enumerate()

    @property
    def any_crashed(self) -> bool:
        return self._crashes.count != self._crashes_before

    @property
    def any_left_running(self) -> bool:
        if (now := threading.enumerate()) == self._before:
            return False
        new = set(now).difference(self._before)
        return any(not thread.name.startswith(_OUR_THREADS) for thread in new)
