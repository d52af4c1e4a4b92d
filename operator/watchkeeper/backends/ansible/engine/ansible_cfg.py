"""Reads search paths from ansible.cfg. Ansible cannot be asked, since importing it fixes the answer."""

import configparser
import os
from collections.abc import Sequence
from pathlib import Path


def configured_paths(keys: Sequence[str], subfolder: str) -> list[str]:
    """Return the folders of the first key that is set, or else `subfolder` in each of Ansible's homes."""
    named = os.environ.get("ANSIBLE_CONFIG") or os.devnull
    files = split_paths(f"{named}:{named}/ansible.cfg:~/.ansible.cfg:/etc/ansible/ansible.cfg")
    settings = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
    if file := next((path for path in files if os.access(path, os.R_OK) and path.is_file()), None):
        try:
            settings.read(file, encoding="utf-8")
        except (configparser.Error, UnicodeError):
            return []  # Ansible reports the error when it starts.
        for key in keys:
            if text := settings.get("defaults", key, fallback=""):
                return list(map(str, split_paths(os.path.expandvars(text.strip("'\"")), base=file.parent)))
    home = os.environ.get("ANSIBLE_HOME") or settings.get("defaults", "home", fallback="~/.ansible")
    system = ["/usr/share/ansible", *(["/etc/ansible"] if subfolder == "roles" else [])]
    return [f"{folder}/{subfolder}" for folder in (home, *system)]


def split_paths(text: str, base: Path | None = None) -> list[Path]:
    # Path.expanduser would raise for a UID that has no home, as in a pod.
    names = (os.path.expanduser(name.strip()) for name in text.split(os.pathsep))  # noqa: PTH111
    return [(base or Path.cwd()) / name for name in names if name]
