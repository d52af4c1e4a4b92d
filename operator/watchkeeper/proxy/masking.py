"""Hides the Secret values that a run has handled."""

import asyncio
import base64
import json
import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

from watchkeeper.proxy.text_index import SHORTEST, Span, TextIndex

MASK = "********"

_BYTES_INDEXED_ON_THE_LOOP = 256 << 10
_LONGEST_TOKEN = 4096
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9+/=_.-]*")
_PERCENT_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Masker:
    """Most runs write no text, so values and names are indexed only when there is some."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._new_values: list[bytes] = []
        self._new_bytes = 0
        self._new_names: set[str] = set()
        self._secrets = TextIndex()
        self._names = TextIndex()
        self._lock = threading.Lock()  # Handlers log from their own threads.

    def add(self, value: str | bytes) -> None:
        raw = value.encode(errors="replace") if isinstance(value, str) else value
        if len(raw) >= SHORTEST and raw not in self._values:
            self._values.add(raw)
            self._new_values.append(raw)
            self._new_bytes += len(raw)

    def add_all(self, data: Any) -> None:
        """Add each text in JSON-like data, apart from its keys."""
        if isinstance(data, str):
            self.add(data)
        for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
            self.add_all(item)

    @property
    def is_empty(self) -> bool:
        return not self._values

    def keep(self, *names: str) -> None:
        """Leave these names whole, even if a value such as `postgres` is part of one. They are no secret."""
        self._new_names.update(names)

    def learn(self, content: Any) -> None:
        """Add the values in a Secret, a list, patch or watch event of Secrets, or a TokenRequest."""
        if isinstance(content, list):
            for item in content:
                self.learn(item)
        if not isinstance(content, dict):
            return
        if "op" in content and isinstance(path := content.get("path"), str):
            section, _, key = path.strip("/").partition("/")
            content = {section: {key: content.get("value")} if key else content.get("value")}
        for text in _texts(content.get("stringData")):
            self.add(text)
        for text in _texts(content.get("data")):
            try:
                self.add(base64.b64decode(text, validate=True))
            except ValueError:
                self.add(text)  # The author forgot to encode it, but it is still a secret.
        if isinstance(status := content.get("status"), dict):
            self.add(str(status.get("token", "")))
        for nested in ("items", "rows", "object"):
            self.learn(content.get(nested))

    async def prepare(self) -> None:
        """Index many new values in a thread, so that the next text does not hold up the loop."""
        if self._new_bytes > _BYTES_INDEXED_ON_THE_LOOP:
            await asyncio.to_thread(self._spans, b"")

    def __call__(self, text: str) -> str:
        if not self._values:
            return text
        raw = text.encode(errors="replace")
        if len(raw) < SHORTEST or not (spans := self._spans(raw)):
            return text
        edges = [0, *(edge for span in spans for edge in span), len(raw)]
        shown = (raw[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return MASK.encode().join(shown).decode(errors="replace")

    def _spans(self, text: bytes) -> list[Span]:
        with self._lock:
            if self._new_values:
                self._new_bytes = 0
                self._secrets.add(form for value in _drained(self._new_values) for form in _forms(value))
            spans = list(self._secrets.find(text))
            if b"%" in text:
                spans += _url_encoded(text, self._secrets)
            if not spans:
                return spans
            self._names.add(name.encode(errors="replace") for name in _drained(self._new_names))
            names = _merged(self._names.find(text))
        return [span for span in _merged(spans) if not _is_inside(span, names)]

    def deep(self, value: Any) -> Any:
        """Return a copy of JSON-like data with all its text masked."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self.deep(key): self.deep(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.deep(item) for item in value]
        return value


def _texts(mapping: Any) -> list[str]:
    values = mapping.values() if isinstance(mapping, dict) else ()
    return [str(value) for value in values if value is not None]


def _drained(items: list[Any] | set[Any]) -> Iterator[Any]:
    """Take the items one by one, since another thread may be adding more."""
    while items:
        yield items.pop()


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _is_inside(span: Span, merged: list[Span]) -> bool:
    before = bisect_right(merged, span[0], key=lambda each: each[0])
    return before > 0 and span[1] <= merged[before - 1][1]


def _url_encoded(text: bytes, index: TextIndex) -> Iterator[Span]:
    """Encoders differ in what they escape, so the text is decoded instead of the values encoded."""
    escapes = [found.start() - 2 * count for count, found in enumerate(_PERCENT_ESCAPE.finditer(text))]
    for start, end in index.find(unquote_to_bytes(text)) if escapes else ():
        yield start + 2 * bisect_left(escapes, start), end + 2 * bisect_left(escapes, end)


def _forms(value: bytes) -> Iterator[bytes]:
    """Yield the ways in which a value gets printed: encoded, quoted, or line by line under an indent."""
    yield from _in_base64(value)
    yield repr(value)[2:-1].encode()
    text = value.decode(errors="replace")
    for part in {text, *(line.strip() for line in text.splitlines())}:
        if _NEVER_ESCAPED.fullmatch(part):
            yield part.encode()
        elif len(part) >= SHORTEST:
            once = {part, repr(part)[1:-1], part.replace("'", "''"), *_as_json(part)}
            # An error that quotes a body is often printed as JSON itself.
            twice = {escaped for form in once for escaped in _as_json(form)}
            yield from (form.encode() for form in {*once, *twice, part.replace(" ", "+")})


def _in_base64(value: bytes) -> Iterator[bytes]:
    """Yield it alone, and a password or token also at each offset in a text such as `user:password`."""
    forms, inner = {base64.b64encode(value)}, value.strip()
    if len(inner) > _LONGEST_TOKEN or b"\n" in inner:
        yield from forms
        return
    for offset, first in enumerate((0, 2, 3)):
        # The characters at either end also hold bits of the neighbouring bytes.
        forms.add(base64.b64encode(bytes(offset) + inner)[first : (offset + len(inner)) * 4 // 3])
    yield from forms | {form.translate(_URL_SAFE) for form in forms}


def _as_json(text: str) -> tuple[str, str, str]:
    plain = json.dumps(text, ensure_ascii=False)[1:-1]
    as_go = plain.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")
    return plain, json.dumps(text)[1:-1], as_go
