"""Turns spec keys into variable names exactly as operator-sdk does, oddities included: roles rely on them."""

import functools
import re
from collections.abc import Callable
from typing import Any, Literal

Mode = Literal["all", "top-level", "legacy", "none"]

_ACRONYMS = ("HTTP", "URL", "IP")
_NUMBER = re.compile(r"([a-zA-Z])([0-9]+)([a-zA-Z][0-9]+)")
_LEGACY_NUMBER = re.compile(r"([a-zA-Z])([0-9]+)([a-zA-Z]?)")
_LONGEST_CACHED_KEY = 100


def snake_case_keys(spec: dict[str, Any], mode: Mode) -> dict[str, Any]:
    if mode == "none":
        return dict(spec)
    if mode == "top-level":
        return {snake_case(key): value for key, value in spec.items()}
    renamed: dict[str, Any] = _rename(spec, functools.partial(snake_case, legacy=mode == "legacy"))
    return renamed


def snake_case(key: str, *, legacy: bool = False) -> str:
    return (_cached if len(key) <= _LONGEST_CACHED_KEY else _convert)(key, legacy)


def _rename(value: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {rename(key): _rename(item, rename) for key, item in value.items()}
    if isinstance(value, list):
        return [_rename(item, rename) for item in value]
    return value


def _convert(key: str, legacy: bool) -> str:
    text = (_LEGACY_NUMBER if legacy else _NUMBER).sub(r"\1 \2 \3", key).strip(" ")
    words = _words(text if legacy else functools.reduce(_split_at_acronym, _ACRONYMS, text))
    prefixed = _is_upper(text[:1]) and words[0].upper() not in _ACRONYMS
    return "_" * prefixed + "_".join(words)


_cached = functools.lru_cache(maxsize=4096)(_convert)


def _split_at_acronym(text: str, acronym: str) -> str:
    before, found, after = text.partition(acronym)
    if not found:
        return text
    if after.startswith("s"):
        found, after = f"{found}S", after[1:]
    if not after:
        return f"{before}_{found}"
    return f"{before}_{found}_{after}" if before else f"{found}_{after}"


def _words(text: str) -> list[str]:
    words: list[str] = []
    start = 0
    for index, character in enumerate(text):
        following = text[index + 1 : index + 2]
        if character in " _-":
            words.append(text[start:index])
            start = index + 1
        elif index > start and _is_upper(character) and _is_lower(following):
            words.append(text[start:index])
            start = index
        elif index > start and _is_lower(character) and _is_upper(following):
            words.append(text[start : index + 1])
            start = index + 1
    return [word.lower() for word in (*words, text[start:])]


def _is_upper(character: str) -> bool:
    return "A" <= character <= "Z"


def _is_lower(character: str) -> bool:
    return "a" <= character <= "z"
