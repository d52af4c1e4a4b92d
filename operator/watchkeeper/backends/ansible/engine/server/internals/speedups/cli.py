"""Spares ansible-playbook the work for its command line and its debug messages."""

from typing import Any

from ansible import constants
from ansible.cli.playbook import PlaybookCLI
from ansible.utils.display import Display

from ..compat import Function
from ..forkserver.events import STREAM

_EXAMPLE = PlaybookCLI(["ansible-playbook"])
_EXAMPLE.init_parser()

debug = Display.debug if constants.DEFAULT_DEBUG else lambda *_args, **_kwargs: None


def init_parser(cli: Any) -> None:
    cli.parser = _EXAMPLE.parser


def verbose(original: Function, self: Any, msg: str, host: Any = None, caplevel: int = 2) -> None:
    if self.verbosity > caplevel or self.log_verbosity > caplevel:
        original(self, msg, host=host, caplevel=caplevel)


def display(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    """Text that is printed during an event belongs to it, so ansible-runner's wrapper has nothing to do."""
    return (original.__wrapped__ if STREAM.is_in_event() else original)(self, *args, **kwargs)
