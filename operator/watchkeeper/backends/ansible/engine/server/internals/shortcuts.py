"""Quicker ways to the same answers, for the functions of Ansible that lead the profile."""

import functools
from typing import Any

from ansible import constants
from ansible.cli.arguments import option_helpers
from ansible.cli.playbook import PlaybookCLI
from ansible.utils.display import Display

from . import fields, plain_data
from .patching import HAS_DATA_TAGS


def install() -> None:
    _parse_arguments_with_one_parser()
    _skip_unseen_messages()
    fields.install()
    plain_data.install()
    if HAS_DATA_TAGS:
        from . import tagged_data

        tagged_data.install()


def _parse_arguments_with_one_parser() -> None:
    example = PlaybookCLI(["ansible-playbook"])
    example.init_parser()
    PlaybookCLI.init_parser = lambda self: setattr(self, "parser", example.parser)
    option_helpers.version = functools.cache(option_helpers.version)
    option_helpers.version(example.parser.prog)


def _skip_unseen_messages() -> None:
    """ansible-runner sets up an event for each, before Ansible finds that it is not to be shown."""
    if not constants.DEFAULT_DEBUG:
        Display.debug = lambda *_args, **_kwargs: None
    verbose = Display.verbose

    def verbose_if_seen(self: Any, msg: str, host: str | None = None, caplevel: int = 2) -> None:
        if caplevel < self.verbosity or caplevel < self.log_verbosity:
            verbose(self, msg, host=host, caplevel=caplevel)

    Display.verbose = verbose_if_seen
