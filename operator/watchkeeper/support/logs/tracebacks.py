"""Formats tracebacks so that an author's own frames come first."""

import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException

from structlog.typing import ExcInfo

_PACKAGE = Path(__file__).parents[2]
_STANDARD_LIBRARY = Path(threading.__file__).parent
_SCHEDULING = [
    _STANDARD_LIBRARY / name for name in ("asyncio", "concurrent", "contextlib.py", "threading.py")
]
_INSTALLED = {"site-packages", "dist-packages"}
_ON_PURPOSE = re.compile(r"(raise|(return |\w+ = )?await)\b")

_authors_places: set[Path] = set()


def add_authors_code(place: Path) -> None:
    """Count this file or folder as an author's, apart from the packages that are installed inside it."""
    _authors_places.add(place)


def format_exception(exc_info: ExcInfo) -> str:
    """An error that passed through no author's code is Watchkeeper's own, and is left whole."""
    whole = TracebackException(*exc_info, compact=True)
    parts = list(_parts(whole))
    if any(is_authors(frame) for part, _ in parts for frame in part.stack):
        for part, is_cause in parts:
            part.stack = StackSummary.from_list(_shown(part.stack, is_cause))
    return "".join(whole.format()).removesuffix("\n")


def _parts(whole: TracebackException) -> Iterator[tuple[TracebackException, bool]]:
    """Yield each exception, and whether it is the cause or context of another, which prints it first."""
    pending = [(whole, False)]
    while pending:
        part, is_cause = pending.pop()
        yield part, is_cause
        pending += [(each, True) for each in (part.__cause__, part.__context__) if each]
        pending += [(each, is_cause) for each in part.exceptions or ()]


def _shown(stack: Sequence[FrameSummary], is_cause: bool) -> list[FrameSummary]:
    own = [index for index, frame in enumerate(stack) if is_authors(frame)]
    start, end = (own[0], own[-1] + 1) if own else (0, 0)
    authors = [frame for frame in stack[start:end] if not _is_machinery(frame)]
    called = list(stack[end:])
    if called and _may_be_a_fault(called[-1]):
        return authors + called
    return [] if is_cause and not own else authors + [each for each in called if not _is_machinery(each)]


def _may_be_a_fault(origin: FrameSummary) -> bool:
    """An error that was raised on purpose, or that came out of a wait, is no fault of the called code."""
    return not _is_in(origin, _SCHEDULING) and not _ON_PURPOSE.match(origin.line or "")


def _is_machinery(frame: FrameSummary) -> bool:
    return _is_in(frame, [_PACKAGE, *_SCHEDULING])


def _is_in(frame: FrameSummary, places: Sequence[Path]) -> bool:
    return any(map(Path(frame.filename).is_relative_to, places))


def is_authors(frame: FrameSummary) -> bool:
    path = Path(frame.filename)
    return not _is_machinery(frame) and any(
        path.is_relative_to(place) and _INSTALLED.isdisjoint(path.relative_to(place).parts)
        for place in _authors_places.copy()  # Another thread may be importing.
    )
