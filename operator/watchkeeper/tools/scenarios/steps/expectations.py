"""The steps that only look: at an object, at its Events, and at the commands that pods were sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from watchkeeper.kube.objects import EVENT, Obj, Ref
from watchkeeper.kube.watch.cache import Cache
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.project.pod_rules import is_like
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import abridged
from watchkeeper.tools.scenarios.failures import Failure, NotYet
from watchkeeper.tools.scenarios.harness import Harness
from watchkeeper.tools.scenarios.matching import is_like_event, unmet_commands, unmet_conditions, unmet_fields
from watchkeeper.tools.scenarios.model import Commands, Expect

_MOST_SHOWN = 10
_PAUSE = 0.25


async def expect(harness: Harness, step: Expect, find_ref: Callable[[], Awaitable[Ref]]) -> None:
    async def check() -> Ref:
        ref = await find_ref()
        obj = await harness.client.find(ref)
        is_about_event_alone = step.event is not None and not (step.has or step.conditions)
        if obj is None and not step.absent and not is_about_event_alone:
            raise await harness.missing(ref)
        if obj and (fault := _fault(harness, step, obj)):
            raise NotYet(fault)
        if step.event is not None:
            await _check_event(harness, step, ref, obj)
        return ref

    ref = await harness.until(check, step.timeout)
    if step.duration:
        await _stays(harness, step, ref, check)


async def expect_some(harness: Harness, step: Expect, find_ref: Callable[[], Awaitable[Ref]]) -> None:
    """The step's name is a pattern, for objects that are named after a time or a UID."""

    async def check() -> None:
        ref = await find_ref()
        listed = await harness.client.list(ref.gvk, ref.namespace)
        named = [obj for obj in listed if is_like(obj["metadata"]["name"], ref.name)]
        faults = [_fault(harness, step, obj) for obj in named]
        found = faults.count("")
        if step.count not in (None, found):
            lines = [fault or f"{Ref.of(obj)} is so" for obj, fault in zip(named, faults, strict=True)]
            heading = f"Expected {step.count} of {ref} to be so, found {found}"
            raise NotYet("\n".join([heading, *abridged(lines, _MOST_SHOWN)]))
        if step.count is None and not found and named:
            raise NotYet("\n".join(abridged(faults, _MOST_SHOWN)))
        if step.count is None and not named and not step.absent:
            raise await harness.missing(ref)

    await harness.until(check, step.timeout)
    if step.duration:
        await _holds(check, step.duration, asyncio.Event())


async def expect_commands(harness: Harness, step: Commands) -> None:
    async def check() -> None:
        sent = [each for each in harness.testbed.execs() if step.is_about(each.namespace, each.pod)]
        if fault := unmet_commands([each.command for each in sent], step.patterns, step.count):
            lines = abridged([f"{each.pod}: {each.command}" for each in reversed(sent)], _MOST_SHOWN)
            heading = "These were sent, the latest first:" if lines else "No command was sent."
            raise NotYet("\n  ".join([f"{fault}. {heading}", *lines]))

    await harness.until(check, step.timeout)
    if step.duration:
        await _holds(check, step.duration, asyncio.Event())


def _fault(harness: Harness, step: Expect, obj: Obj) -> str:
    faults = unmet_fields(obj, step.has, harness.mask) + unmet_conditions(obj, step.conditions)
    if not faults and not step.absent:
        return ""
    writer = harness.writer_of(ref := Ref.of(obj))
    heading = f"{ref}{f', written by the {writer},' if writer else ''}"
    return "\n  ".join([f"{heading} {'is there' if step.absent else 'differs:'}", *faults])


async def _check_event(harness: Harness, step: Expect, ref: Ref, obj: Obj | None) -> None:
    """The Events of an object that is gone, such as those of its finalizer, are found by its name."""
    about = {"uid": obj["metadata"]["uid"]} if obj else {"kind": ref.gvk.kind, "name": ref.name}
    fields = ",".join(f"involvedObject.{key}={value}" for key, value in about.items())
    events = await harness.client.list(EVENT, ref.namespace, fields=fields)
    if not any(is_like_event(event, step.event or {}) for event in events):
        lines = [f"{each.get('type')} {each.get('reason')}: {each.get('message')}" for each in events]
        heading = f"{ref} has no such Event{', only these:' if lines else ', nor any other'}"
        raise NotYet("\n  ".join([heading, *abridged(lines, _MOST_SHOWN)]))


async def _stays(harness: Harness, step: Expect, ref: Ref, check: Callable[[], Awaitable[object]]) -> None:
    """A watch sees every version, since an operator may undo a change between two looks."""
    faults, changed = list[str](), asyncio.Event()

    def note(_: Obj | None, new: Obj | None, __: bool) -> None:
        if fault := _fault(harness, step, new) if new else "" if step.absent else f"{ref} was deleted":
            faults.append(fault)
            changed.set()

    async def check_all() -> None:
        if faults:
            raise NotYet(faults[0])
        await check()

    named = f"metadata.name={ref.name}"
    watcher = Watcher(harness.connection, harness.client, ref.gvk, ref.namespace, Cache(note), fields=named)
    watching = asyncio.create_task(watcher.run())
    try:
        await _holds(check_all, step.duration or 0.0, changed)
    finally:
        watching.cancel()


async def _holds(check: Callable[[], Awaitable[object]], seconds: float, changed: asyncio.Event) -> None:
    started = time.monotonic()
    while (left := started + seconds - time.monotonic()) > 0:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), min(left, _PAUSE))
        try:
            await check()
        except NotYet as unmet:
            held = f"{time.monotonic() - started:.1f}s"
            raise Failure(f"{unmet}\nIt held for only {held} of {format_duration(seconds)}.") from None
