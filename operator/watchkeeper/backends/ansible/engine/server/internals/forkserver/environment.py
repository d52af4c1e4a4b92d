"""Gives a module its task's `environment`, which Ansible would put before the command of a new Python."""

import contextlib
import locale
import os
import re
import site
from collections.abc import Iterator, Mapping
from typing import Any

from ..compat import untagged

_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# What Python, its libraries and the dynamic linker read once, as they start.
_READ_AT_START = re.compile(r"PYTHON|_?ANSIBLE_|(DY)?LD_|OPENSSL_|GLIBC_|MALLOC_|LOCPATH$|ENABLE_TURBO_MODE$")
# What a process remembers after the first use, and so a fork must use in its place.
_REMEMBERED = re.compile(r"LC_|LANG|TZ$|TMP|TEMP$|HOME$|USER|KUBE|K8S_|SSL|.*_proxy$", re.IGNORECASE)
_LOCALE_VARIABLES = ("LC_ALL", "LC_CTYPE", "LANG")  # In order of precedence.


def changes(environment: Mapping[Any, Any]) -> dict[str, str]:
    """The variables that differ from the run's, as the text that Ansible would give the shell."""
    texts = {untagged(str(name)): untagged(str(value)) for name, value in environment.items()}
    return {name: text for name, text in texts.items() if os.environ.get(name) != text}


def needs_new_python(variables: Mapping[str, str], *, only_starts_a_program: bool) -> bool:
    for name, text in variables.items():
        if not _SHELL_NAME.fullmatch(name) or "\0" in text:  # Ansible reports these in its own way.
            return True
        if _READ_AT_START.match(name) or (name == "HOME" and site.ENABLE_USER_SITE):
            return True
    if variables.keys().isdisjoint(_LOCALE_VARIABLES):
        return False
    merged = {**os.environ, **variables}
    if merged.get("LC_ALL") in ("C", "POSIX"):  # A new Python would still open text files as UTF-8.
        return not only_starts_a_program
    return not _is_utf_8(next(filter(None, map(merged.get, _LOCALE_VARIABLES)), "C"))


def _is_utf_8(name: str) -> bool:
    ours = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, name)
        return locale.nl_langinfo(locale.CODESET) == "UTF-8"
    except locale.Error:
        return False
    finally:
        locale.setlocale(locale.LC_CTYPE, ours)


def needs_fork(variables: Mapping[str, str]) -> bool:
    return any(map(_REMEMBERED.match, variables))


@contextlib.contextmanager
def applied(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, text in before.items():
            if text is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = text
