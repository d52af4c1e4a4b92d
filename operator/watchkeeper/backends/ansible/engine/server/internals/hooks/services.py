"""Sends a task's request for a Service to the sandbox's simulated node, since a sandbox has no DNS."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....wire import SERVICES_VARIABLE
from ..compat import Function

_MODULES = ("uri", "get_url")
_SERVICE = re.compile(
    r"https?://(?:[^/@]*@)?([\w-]+)\.([\w-]+)\.svc(?:\.cluster\.local\.?)?(?::\d+)?(?:/|(?=\?)|$)", re.ASCII
)


def redirect(original: Function, executor: Any, *args: Any, **kwargs: Any) -> Any:
    handler, context = original(executor, *args, **kwargs)
    task, run = handler._task, handler.run

    def run_in_sandbox(*args: Any, **kwargs: Any) -> Any:
        if found := _SERVICE.match(url := str(task.args.get("url"))):
            with suppress(FileNotFoundError):  # The file is there only while pods are simulated.
                node = Path(os.environ[SERVICES_VARIABLE]).read_text()
                task.args["url"] = f"{node}/{found[2]}/{found[1]}/{url[found.end() :]}"
        return run(*args, **kwargs)

    is_local = SERVICES_VARIABLE in os.environ and handler._connection.transport == "local"
    if is_local and task.action.rpartition(".")[2] in _MODULES:
        handler.run = run_in_sandbox
    return handler, context
