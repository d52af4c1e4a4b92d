"""Lends Helm a post-renderer that hands the manifest to this process, and takes the answer back.

It is a line of shell and two pipes. So no Python starts, no Secret reaches the disk, and nothing has to be
executable in a temporary folder.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from watchkeeper.backends.helm.binary import SHELL, Helm, HelmFailed
from watchkeeper.kube.yaml.writing import dump

# Helm holds the pipes open too, so a NUL marks the end of the manifest. The answer starts with a line of its
# own, without which the script fails: Helm must never take silence for a release with no objects.
_SCRIPT = (
    '{{ command -p cat && printf "\\000"; }} >/dev/fd/{out} && '
    "{{ read -r _ && command -p cat; }} </dev/fd/{back}"
)
_NO_OBJECTS = "# There are no objects.\n"  # Helm refuses an empty answer.
_CHUNK = 1 << 16
_PLUGIN = {
    "apiVersion": "v1",
    "type": "postrenderer/v1",
    "name": "watchkeeper-patches",
    "version": "1.0.0",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": SHELL}]},
}


class PostRenderer(NamedTuple):
    options: tuple[str, ...] = ()
    descriptors: tuple[int, ...] = ()  # Helm must inherit these.


@asynccontextmanager
async def post_renderer(helm: Helm, change: Callable[[str], str]) -> AsyncIterator[PostRenderer]:
    """Serve one helm process. If `change` raises, Helm fails, and that error is raised in place of Helm's."""
    program = _installed_plugin(helm.scratch()) if helm.major >= 4 else SHELL
    with ExitStack() as files:
        (from_helm, out), (back, to_helm) = _pipe(files), _pipe(files)
        script = _SCRIPT.format(out=out.fileno(), back=back.fileno())
        options = (f"--post-renderer={program}", "--post-renderer-args=-c", f"--post-renderer-args={script}")
        serving = asyncio.create_task(_serve(from_helm, to_helm, change))
        try:
            yield PostRenderer(options, (out.fileno(), back.fileno()))
        except HelmFailed:
            if serving.done():
                serving.result()
            raise
        finally:
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)


async def _serve(from_helm: BinaryIO, to_helm: BinaryIO, change: Callable[[str], str]) -> None:
    with to_helm:  # However this ends, the script must not be left waiting.
        manifest = bytearray()
        while not manifest.endswith(b"\0"):
            await _until_ready(from_helm)
            manifest += os.read(from_helm.fileno(), _CHUNK)
        changed = change(manifest[:-1].decode(errors="replace"))
        answer = memoryview(f"\n{changed if changed.strip() else _NO_OBJECTS}".encode())
        os.set_blocking(to_helm.fileno(), False)
        while answer:
            await _until_ready(to_helm)
            answer = answer[os.write(to_helm.fileno(), answer) :]


async def _until_ready(pipe: BinaryIO) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    add, remove = (
        (loop.add_reader, loop.remove_reader) if pipe.readable() else (loop.add_writer, loop.remove_writer)
    )
    add(pipe, ready.set)
    try:
        await ready.wait()
    finally:
        remove(pipe)


def _pipe(files: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return files.enter_context(os.fdopen(reading, "rb", 0)), files.enter_context(os.fdopen(writing, "wb", 0))


def _installed_plugin(home: Path) -> str:
    """Helm 4 takes only a plugin. It is written whole, since every helm that starts meanwhile reads it."""
    name = str(_PLUGIN["name"])
    file, draft = home / "plugins" / name / "plugin.yaml", home / "plugin.yaml.new"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(dump(_PLUGIN))
        draft.replace(file)
    return name
