"""Evaluates `overrideValues`. Helm does the work, since it has Go's templates, sprig and the --set syntax."""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from watchkeeper.backends.helm.binary import Helm, HelmFailed
from watchkeeper.backends.helm.chart.values import as_file
from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

_RENDER_EACH = """
{{- $result := dict }}
{{- range $path, $text := .Values.templates }}{{ $_ := set $result $path (tpl $text $) }}{{ end }}
"""
_ACTION = re.compile(r"\{\{.*?\}\}", re.S)
_STRING_OR_FUNCTION = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|(?<![\w.$])(?:expand)?env\b')
# Helm leaves these two out of sprig. The variables in the text are expanded already.
_REPLACEMENTS = {"env": "get $.Values.environment", "expandenv": "print"}


@dataclass(frozen=True)
class Overrides:
    texts: dict[str, str]  # They are keyed by path, as watches.yaml has them.
    values: Obj


async def evaluate(helm: Helm, watch: Watch) -> Overrides:
    texts = dict(HelmOptions.of(watch).override_values)
    if not texts:
        return Overrides({}, {})
    templates = {path: _with_replacements(text) for path, text in texts.items() if "{{" in text}
    try:
        if templates:
            environment = {
                name: os.fsencode(value).decode(errors="replace") for name, value in os.environ.items()
            }
            texts |= await _result(helm, _RENDER_EACH, {"templates": templates, "environment": environment})
        settings = [f"--set-string={path}={text}" for path, text in texts.items()]
        return Overrides(texts, await _result(helm, "{{ $result := .Values }}", {}, settings))
    except HelmFailed as error:
        raise UserError(
            f"{watch.location}: overrideValues: {error}; "
            "mend the template, or put a backslash before a comma that is part of the text"
        ) from error


def variables_in(texts: Iterable[str]) -> list[str]:
    """Return what the templates may give to `env`. `$NAME` is expanded before the entry is read."""
    actions = (action for text in texts for action in _ACTION.findall(text) if "env" in action)
    return [name for action in actions for name in re.findall(r'["`](\w+)["`]', action)]


def _with_replacements(text: str) -> str:
    def in_action(action: re.Match[str]) -> str:
        return _STRING_OR_FUNCTION.sub(lambda token: _REPLACEMENTS.get(token[0], token[0]), action[0])

    return _ACTION.sub(in_action, text)


async def _result(helm: Helm, program: str, values: Obj, settings: Sequence[str] = ()) -> Any:
    with TemporaryDirectory(dir=helm.scratch()) as folder:
        Path(folder, "Chart.yaml").write_text("{apiVersion: v2, name: overrides, version: 1.0.0}")
        Path(folder, "templates").mkdir()
        template = program + "\nresult: {{ toJson $result | b64enc }}\n"
        Path(folder, "templates/values.yaml").write_text(template)
        output = await helm.run(["template", "--values=-", *settings, folder], as_file(values))
    return codec.loads(base64.b64decode(output.partition(b"\nresult: ")[2].split()[0]))
