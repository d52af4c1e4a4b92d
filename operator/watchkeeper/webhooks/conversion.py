"""Answers a ConversionReview's request. The version of a webhook's entry is its kind's hub."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.webhooks.hooks import Hook, HookFailed
from watchkeeper.webhooks.reviews import CONVERSION, BadReview

_TIME_TO_REFUSE = 1.0


@dataclass(frozen=True)
class ConversionEndpoint:
    hooks: Mapping[tuple[str, str], Hook]  # By group and kind.
    protocol = CONVERSION

    async def respond(self, request: Obj, timeout: float) -> Obj:
        objects, desired = _checked(request)
        hooks = [self._hook_for(obj, desired) for obj in objects]
        waiting = iter(range(len(objects)))

        async def work() -> None:
            for index in waiting:
                objects[index] = await _through_hub(hooks[index], objects[index], desired)

        workers = [asyncio.create_task(work()) for _ in hooks[: hooks[0].runner.slots]] if hooks else []
        try:
            async with asyncio.timeout(max(timeout - _TIME_TO_REFUSE, timeout / 2)):
                await asyncio.gather(*workers)
        except TimeoutError:
            raise HookFailed(f"{hooks[0].name} ran out of time for {len(objects)} objects") from None
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    def _hook_for(self, obj: Obj, desired: str) -> Hook:
        gvk = GVK.of(obj)
        if (gvk.group, gvk.kind) not in self.hooks:
            raise HookFailed(f"watches.yaml has no conversion webhook for {gvk} at this path", 404)
        if desired == gvk.api_version or GVK.parse(desired, gvk.kind).group != gvk.group:
            raise HookFailed(f"{desired} is not another version of {gvk}", 400)
        return self.hooks[gvk.group, gvk.kind]


async def _through_hub(hook: Hook, obj: Obj, desired: str) -> Obj:
    hub = hook.gvk.api_version
    if hub not in (obj["apiVersion"], desired):
        obj = await _one_step(hook, obj, hub)
    return await _one_step(hook, obj, desired)


async def _one_step(hook: Hook, obj: Obj, desired: str) -> Obj:
    async def convert(session: Session) -> Obj:
        converted = await hook.runner.convert(obj, desired, session)
        if not isinstance(converted, dict) or converted.get("kind") != obj["kind"]:
            raise UserError(f"its answer is not a {obj['kind']}; give the whole converted object")
        if converted.get("apiVersion") != desired:
            raise UserError(f"it was asked for {desired} and gave {converted.get('apiVersion')}")
        return converted

    return await hook.call(convert, hook.webhook.timeout_seconds)


def _checked(request: Obj) -> tuple[list[Obj], str]:
    objects, desired = request.get("objects") or [], request.get("desiredAPIVersion")
    if not isinstance(desired, str) or not desired:
        raise BadReview("the ConversionReview has no `request.desiredAPIVersion`")
    if not isinstance(objects, list) or not all(
        isinstance(obj, dict) and isinstance(obj.get("apiVersion"), str) and isinstance(obj.get("kind"), str)
        for obj in objects
    ):
        raise BadReview("`request.objects` must be a list of objects, each with apiVersion and kind")
    return objects, desired
