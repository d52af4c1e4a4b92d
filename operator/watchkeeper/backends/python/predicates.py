"""Calls the function that tells which changes to a resource call for a run."""

import asyncio
from collections.abc import Callable
from typing import Any

import structlog

from watchkeeper.api.values import Misfit
from watchkeeper.backends.python import threads
from watchkeeper.backends.python.calling import name_of, result_of
from watchkeeper.backends.python.program import ResourceClass
from watchkeeper.kube import codec
from watchkeeper.kube.objects import SECRET, Obj, Ref
from watchkeeper.proxy.masking import Masker
from watchkeeper.support import logs

log = structlog.get_logger("python")

_ANSWER_SECONDS = 5.0


class Predicate:
    """Whatever goes wrong with the function, the answer is yes: a needless run does less harm than none."""

    def __init__(self, function: Callable[..., Any], cls: ResourceClass) -> None:
        self._function = function
        self._cls = cls
        self._job: threads.Job | None = None

    async def __call__(self, old: Obj, new: Obj) -> bool:
        if self._job and not self._job.finished.done():
            return True
        ref, mask, name = Ref.of(new), Masker(), name_of(self._function)
        for each in (old, new) if ref.gvk == SECRET else ():
            mask.learn(each)
        pair = codec.copied(old), codec.copied(new)
        with logs.masked_by(mask):
            self._job = threads.start(lambda: self._function(*map(self._cls, pair)))
            try:
                await asyncio.wait_for(threads.wait(self._job), _ANSWER_SECONDS)
                answer = result_of(self._job)
            except Misfit:  # The run will say so.
                return True
            except Exception:
                log.exception(f"The predicate {name} failed or took too long, so {ref} is run")
                return True
        if not isinstance(answer, bool):
            log.warning(f"The predicate {name} returned a {type(answer).__name__}; return True or False")
        return answer is not False
