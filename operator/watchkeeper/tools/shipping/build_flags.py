"""Reads the flags that a user gives to Docker, Podman or Buildah for a build."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

# These choose, name, describe or send off one image. The rest, such as --platform, say how to build any.
_OF_ONE_IMAGE = {
    *("--file", "--target", "--from", "--ignorefile", "--no-cache-filter", "--call"),
    *("--tag", "--manifest", "--output", "--cache-to", "--sign-by", "--cw"),
    *("--iidfile", "--iidfile-raw", "--raw-iidfile", "--metadata-file", "--logfile"),
    *("--annotation", "--env", "--unsetenv", "--unsetlabel", "--attest", "--provenance", "--sbom"),
    *("--sbom-output", "--sbom-purl-output", "--sbom-image-output", "--sbom-image-purl-output"),
    *("--sbom-scanner-command", "--sbom-scanner-image", "--sbom-merge-strategy"),
}
_SWITCHES_OF_ONE_IMAGE = {"--push", "--check", "--logsplit"}
_OF_REGISTRY = {"--authfile", "--cert-dir", "--creds"}
_TAKE_A_VALUE = _OF_ONE_IMAGE | _OF_REGISTRY | {"--build-arg", "--label", "--platform"}
_LONG_NAMES = {"f": "--file", "o": "--output", "t": "--tag"}
_SHORT = re.compile(r"-([qD]*)([fot])(.*)", re.S)  # As in -t NAME, -t=NAME, -tNAME and -qt NAME.


class Flag(NamedTuple):
    name: str  # The long one, if it is known.
    value: str
    words: list[str]  # As it was written.


def parse(arguments: Sequence[str]) -> Iterator[Flag]:
    """The value of a flag that is not listed here comes as a flag of its own, which nothing asks for."""
    remaining = iter(arguments)
    for word in remaining:
        name, attached, value = word.partition("=")
        if short := _SHORT.fullmatch(word):
            if short[1]:
                yield Flag(f"-{short[1]}", "", [f"-{short[1]}"])
            word = f"-{short[2]}{short[3]}"
            name, attached, value = _LONG_NAMES[short[2]], short[3], short[3].removeprefix("=")
        if name in _TAKE_A_VALUE and not attached and (following := next(remaining, None)) is not None:
            yield Flag(name, following, [word, following])
        else:
            yield Flag(name, value, [word])


def values(arguments: Sequence[str], name: str) -> list[str]:
    return [flag.value for flag in parse(arguments) if flag.name == name]


def is_on(arguments: Sequence[str], name: str) -> bool:
    return any(value.lower() in ("", "1", "t", "true") for value in values(arguments, name)[-1:])


def without(arguments: Sequence[str], names: Collection[str]) -> list[str]:
    return [word for flag in parse(arguments) if flag.name not in names for word in flag.words]


def for_any_image(arguments: Sequence[str]) -> list[str]:
    return without(arguments, _OF_ONE_IMAGE | _SWITCHES_OF_ONE_IMAGE)


def for_registry(arguments: Sequence[str]) -> list[str]:
    """Return the flags of Podman and Buildah that a push needs too."""
    wanted = _OF_REGISTRY | {"--tls-verify"}
    return [word for flag in parse(arguments) if flag.name in wanted for word in flag.words]


def build_arguments(arguments: Sequence[str]) -> dict[str, str]:
    """One that is given without a value takes that of the environment."""
    given = [text.partition("=") for text in values(arguments, "--build-arg")]
    return {
        key: value if equals else os.environ[key]
        for key, equals, value in given
        if equals or key in os.environ
    }


def has_several_platforms(arguments: Sequence[str]) -> bool:
    listed = {platform for text in values(arguments, "--platform") for platform in text.split(",")}
    return len(listed) > 1 or is_on(arguments, "--all-platforms")
