"""Hides the Secret values that a run has handled."""

import base64
import json
import threading
from collections.abc import Iterator
from typing import Any

MASK = "********"
SHORTEST_SECRET = 8


class Masker:
    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._unexpanded: list[bytes] = []
        self._forms: list[str] = []
        self._lock = threading.Lock()  # Handlers log from their own threads.

    def add(self, value: str | bytes) -> None:
        raw = value.encode(errors="replace") if isinstance(value, str) else value
        if len(raw) >= SHORTEST_SECRET and raw not in self._values:
            self._values.add(raw)
            with self._lock:
                self._unexpanded.append(raw)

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
                self.add(text)  # Not encoded by mistake, which makes it no less secret.
        if isinstance(status := content.get("status"), dict):
            self.add(str(status.get("token", "")))
        for nested in ("items", "rows", "object"):
            self.learn(content.get(nested))

    def __call__(self, text: str) -> str:
        with self._lock:
            if self._unexpanded:  # Most runs write no text, so the forms are worked out only now.
                values, self._unexpanded = self._unexpanded, []
                forms = {*self._forms, *(form for value in values for form in _forms(value))}
                self._forms = sorted(forms, key=len, reverse=True)  # One value may hold another.
        for form in self._forms:
            if form in text:
                text = text.replace(form, MASK)
        return text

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
    return (
        [str(value) for value in mapping.values() if value is not None] if isinstance(mapping, dict) else []
    )


def _forms(value: bytes) -> Iterator[str]:
    """Yield the ways in which a value gets printed: encoded, quoted, or line by line under an indent."""
    yield base64.b64encode(value).decode()
    yield repr(value)[2:-1]
    text = value.decode(errors="replace")
    for part in {text, *(line.strip() for line in text.splitlines())}:
        if len(part) >= SHORTEST_SECRET:
            once = {part, repr(part)[1:-1], part.replace("'", "''"), *_as_json(part)}
            yield from once
            # An error that quotes a body is often printed as JSON itself.
            yield from (twice for form in once for twice in _as_json(form))


def _as_json(text: str) -> tuple[str, str, str]:
    plain = json.dumps(text, ensure_ascii=False)[1:-1]
    as_go = plain.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")
    return plain, json.dumps(text)[1:-1], as_go
