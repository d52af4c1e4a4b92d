"""Reads a project's Dockerfile, for what its image would have. Nothing in it is run."""

import io
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dockerfile_parse import DockerfileParser
from dockerfile_parse.util import WordSplitter, get_key_val_dictionary

HOMES = ("/opt/ansible", "/opt/helm")  # The second is a link to the first.
_BASE_VARIABLES = {"HOME": HOMES[0], "USER_NAME": "ansible", "USER_UID": "1001"}
_WITH_DEFAULT = re.compile(r"\$\{(\w+):([-+])([^}]*)\}")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_ASSIGNMENT = re.compile(r"\w+=.*", re.S)


@dataclass(frozen=True)
class Instruction:
    name: str  # In capitals.
    value: str  # As it is written, on one line.
    line: int
    last_line: int
    scope: Mapping[str, str] = field(repr=False)  # The build arguments and variables in force there.
    folder: str  # The working folder there.

    def words(self) -> list[str]:
        """Return the arguments of either form, with variables replaced."""
        if (listed := self._listed()) is not None:
            return [_expanded(word, self.scope) for word in listed]
        return list(WordSplitter(_with_defaults(self.value, self.scope), envs=self.scope).split())

    def commands(self) -> Iterator[list[str]]:
        """Yield each simple command of a RUN, without its redirections and leading assignments."""
        if (listed := self._listed()) is not None:
            yield listed
            return
        words = shlex.shlex(_expanded(self.value, self.scope), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        command: list[str] = []
        with suppress(ValueError):  # The shell would refuse an open quote too.
            for word in words:
                if re.fullmatch(r"&?[<>]+&?", word):
                    next(words, None)
                    command = command[:-1] if command[-1:] in (["1"], ["2"]) else command
                elif re.fullmatch(r"[;&|()]+", word):
                    yield from filter(None, [command])
                    command = []
                elif command or not (word.startswith("--") or _ASSIGNMENT.fullmatch(word)):
                    command.append(word)
        yield from filter(None, [command])

    def _listed(self) -> list[str] | None:
        with suppress(ValueError):
            if isinstance(listed := json.loads(self.value), list):
                return list(map(str, listed))
        return None


@dataclass
class _Stage:
    instructions: list[Instruction] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = HOMES[0]


class Dockerfile:
    """The image is the last stage, with the earlier stages that it starts from."""

    def __init__(self, text: str, path: str, root: Path) -> None:
        self.path = path  # From the project's root, which is taken to be the build's context.
        self.instructions: list[Instruction] = []  # Those of every stage.
        self._root = root
        stage, stages, arguments, first_arguments = _Stage(), dict[str, _Stage](), dict[str, str](), None
        for each in DockerfileParser(fileobj=io.BytesIO(text.encode())).structure:
            if (name := each["instruction"]) == "COMMENT":
                continue
            if name == "FROM":
                first_arguments = dict(arguments) if first_arguments is None else first_arguments
            scope = _BASE_VARIABLES | arguments | stage.variables
            scope = first_arguments or {} if name == "FROM" else scope
            lines = each["startline"] + 1, each["endline"] + 1
            instruction = Instruction(name, each["value"].strip(), *lines, scope, stage.folder)
            words = [word for word in instruction.words() if not word.startswith("--")] or [""]
            if name == "FROM":
                parent, arguments = stages.get(words[0].lower(), _Stage()), {}
                stage = _Stage(list(parent.instructions), dict(parent.variables), parent.folder)
                stages |= {alias.lower(): stage for alias in words[2:3]}
            elif name == "ARG":
                for key, equals, value in (word.partition("=") for word in words):
                    arguments[key] = value if equals else (first_arguments or {}).get(key, "")
            elif name == "ENV" and instruction.value:
                with suppress(ValueError):  # The builder reports that.
                    text = _with_defaults(instruction.value, scope)
                    stage.variables |= get_key_val_dictionary(text, env_replace=True, envs=scope)
            elif name == "WORKDIR":
                stage.folder = _in_image(stage.folder, words[0])
            self.instructions.append(instruction)
            stage.instructions.append(instruction)
        self.image = stage.instructions  # Those that make the image.
        self.variables = stage.variables  # What its ENV lines set.
        self.folder = stage.folder  # Its working folder.

    def last(self, name: str) -> Instruction | None:
        return next((each for each in reversed(self.image) if each.name == name), None)

    def commands(self) -> Iterator[tuple[Instruction, list[str]]]:
        """Yield each simple command that the image's RUN lines run."""
        return ((each, command) for each in self.image if each.name == "RUN" for command in each.commands())

    def source_of(self, image_path: str, folder: str | None = None) -> str | None:
        """Return the project's file or folder that is copied to this path, which may start at `folder`."""
        wanted = _in_image(folder or self.folder, image_path)
        for each in reversed(self.image):
            words = each.words() if each.name in ("COPY", "ADD") else []
            paths = [word for word in words if not word.startswith("--")]
            if len(paths) < 2 or any(word.startswith("--from") for word in words):
                continue
            target = _in_image(each.folder, paths[-1])
            rest = posixpath.relpath(wanted, target)
            if rest.startswith(".."):
                continue
            for source in (found for pattern in paths[:-1] for found in self._matching(pattern)):
                if source.is_dir() and (source / rest).exists():
                    return (source / rest).relative_to(self._root).as_posix()
                is_renamed = rest == "." and not paths[-1].endswith(("/", "."))
                if source.is_file() and (is_renamed or rest == source.name):
                    return source.relative_to(self._root).as_posix()
        return None

    def _matching(self, pattern: str) -> list[Path]:
        pattern = posixpath.normpath(f"/{pattern}").lstrip("/")
        with suppress(ValueError):
            return sorted(self._root.glob(pattern)) if pattern else [self._root]
        return []


def _in_image(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, re.sub(r"^~(?=/|$)", HOMES[0], path)))
    return re.sub(rf"^{HOMES[1]}(?=/|$)", HOMES[0], joined)


def _with_defaults(text: str, scope: Mapping[str, str]) -> str:
    """Reduce `${A:-B}` and `${A:+B}`, which the parser does not know, to what it does."""

    def choose(found: re.Match[str]) -> str:
        is_set = bool(scope.get(found[1]))
        return found[3] if is_set == (found[2] == "+") else f"${{{found[1]}}}"

    return _WITH_DEFAULT.sub(choose, text)


def _expanded(text: str, scope: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: scope.get(found[1] or found[2], ""), _with_defaults(text, scope))
