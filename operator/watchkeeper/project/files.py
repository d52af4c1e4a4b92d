"""Changes to a project's files that happen together or not at all."""

import codecs
import contextlib
import errno
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from watchkeeper.support.errors import UserError


class Files:
    """Reads each file once, and holds changes in memory until `save`.

    Paths are relative to the root. Text has plain newlines. None stands for a file that is not there.
    """

    def __init__(self, root: Path, *, force: bool = False) -> None:
        self.root = root
        self.force = force
        self.notes: list[str] = []  # What the user should know about the result.
        self.saves = 0
        self._wanted: dict[str, bytes | None] = {}
        self._original: dict[str, bytes | None] = {}
        self._saved: dict[str, bytes | None] = {}
        self._new_folders: list[Path] = []
        self._replaced: list[Path] = []  # In these, a folder goes with its last file.

    @property
    def changed(self) -> dict[str, str]:
        """Each path that differs from what it was, with `created`, `updated` or `removed`."""
        return {
            path: "removed" if data is None else "created" if self._original[path] is None else "updated"
            for path, data in sorted(self._wanted.items())
            if data != self._original[path]
        }

    def exists(self, path: str) -> bool:
        return self._bytes(path) is not None

    def read(self, path: str) -> str:
        data = self._bytes(path)
        if data is None:
            raise UserError(f"{path} is missing from the project; restore it")
        return _text(data, path)

    def read_bytes(self, path: str) -> bytes:
        if (data := self._bytes(path)) is None:
            raise UserError(f"cannot read {self.root / path}: {os.strerror(errno.ENOENT)}")
        return data

    def original(self, path: str) -> str:
        """Return a file's text as it was before any change. That of a new file is empty."""
        return _text(self._original[path] or b"", path) if path in self._wanted else self.read(path)

    def entries(self, folder: str, suffixes: tuple[str, ...] = (".yaml", ".yml")) -> list[str]:
        """Return what is directly in the folder and has such a name, even if it can't be read."""
        paths = {f"{folder}/{path.name}" for path in (self.root / folder).glob("*")} | self._wanted.keys()
        named = (path for path in paths if path.rpartition("/")[0] == folder and path.endswith(suffixes))
        return sorted(path for path in named if self._wanted.get(path, b"") is not None)

    def listing(self, folder: str) -> list[str]:
        """Return the YAML files that are directly in the folder."""
        return [path for path in self.entries(folder) if path in self._wanted or (self.root / path).is_file()]

    def create(self, path: str, content: str | bytes) -> None:
        """Add a file. One that is there with other content is replaced only by force."""
        data = content.encode() if isinstance(content, str) else content
        if not self.force and self._bytes(path) not in (None, data):
            raise UserError(f"{path} already exists; move it away, or replace it with --force")
        self._stage(path, data)

    def write(self, path: str, text: str) -> None:
        """Set a file's text, keeping its byte order mark and line ends."""
        old = self._bytes(path)
        if old is not None and self.read(path) == text:
            return
        data = (text.replace("\n", "\r\n") if b"\r\n" in (old or b"") else text).encode()
        self._stage(path, codecs.BOM_UTF8 + data if (old or b"").startswith(codecs.BOM_UTF8) else data)

    def remove(self, path: str) -> None:
        self._stage(path, None)

    def replace_folder(self, folder: str, contents: Mapping[str, bytes]) -> None:
        """Make these the folder's only files. Their paths start at the folder."""
        wanted = {f"{folder}/{name}": data for name, data in contents.items()}
        for found in sorted((self.root / folder).rglob("*")):
            path = found.relative_to(self.root).as_posix()
            if found.is_symlink():
                raise UserError(f"{path} is a link, and what it leads to must not change; remove the link")
            if found.is_dir():
                self._original[path] = None  # A file may take its place.
            elif path not in wanted:
                self.remove(path)
        for path, data in wanted.items():
            self._stage(path, data)
        self._replaced.append(self.root / folder)

    def save(self) -> None:
        self.saves += 1
        for path, data in self._wanted.items():
            if data != self._saved.get(path, self._original[path]):
                try:
                    self._make_folder((self.root / path).parent)
                    self._saved[path] = data
                    self._put(path, data)
                except OSError as error:
                    raise UserError(f"cannot write {self.root / path}: {error.strerror}") from error

    def undo(self) -> None:
        for path in reversed(self._saved):
            with contextlib.suppress(OSError):  # One file that can't be written must not stop the rest.
                self._put(path, self._original[path])
        for folder in self._new_folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _bytes(self, path: str) -> bytes | None:
        if path not in self._original:
            try:
                self._original[path] = (self.root / path).read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                self._original[path] = None
            except OSError as error:
                raise UserError(f"cannot read {self.root / path}: {error.strerror}") from error
        return self._wanted.get(path, self._original[path])

    def _stage(self, path: str, data: bytes | None) -> None:
        self._bytes(path)  # `undo` and `changed` need the original.
        self._wanted[path] = data

    def _put(self, path: str, data: bytes | None) -> None:
        file = self.root / path
        if data is not None:
            file.parent.mkdir(parents=True, exist_ok=True)  # `undo` may refill a folder that has gone.
            file.write_bytes(data)
            return
        file.unlink(missing_ok=True)
        for folder in file.parents:
            if not any(top in folder.parents for top in self._replaced) or any(folder.iterdir()):
                break
            folder.rmdir()

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir()
            # `undo` must not remove a folder that was emptied and made again, with the files it restored.
            if not any(top in folder.parents for top in self._replaced):
                self._new_folders.append(folder)


def _text(data: bytes, path: str) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
