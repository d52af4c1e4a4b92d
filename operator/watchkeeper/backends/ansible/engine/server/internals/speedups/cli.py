"""Spares ansible-playbook the work for its command line and its debug messages."""

from typing import Any

from ansible import constants
from ansible.cli.playbook import PlaybookCLI
from ansible.utils.display import Display

from ..compat import Function

_EXAMPLE = PlaybookCLI(["ansible-playbook"])
_EXAMPLE.init_parser()

debug = Display.debug if constants.DEFAULT_DEBUG else lambda *_args, **_kwargs: None


def init_parser(cli: Any) -> None:
    cli.parser = _EXAMPLE.parser


def verbose(original: Function, self: Any, msg: str, host: Any = None, caplevel: int = 2) -> None:
    if self.verbosity > caplevel or self.log_verbosity > caplevel:
        original(self, msg, host=host, caplevel=caplevel)
