"""Works out where Ansible looks for roles and modules, since the operator never imports Ansible."""

import configparser
import os
from collections.abc import Iterable
from pathlib import Path

from watchkeeper.backends.ansible.declaration import Playbook, Role

OUR_COLLECTIONS = Path(__file__).parent / "collections"
_OUR_PLUGINS = OUR_COLLECTIONS / "ansible_collections/operator_sdk/util/plugins"
# As plain plugin folders too, these give `k8s_status`, `k8s_facts`, `template` and the rest their bare names.
_PLUGIN_PATHS = (
    ("ANSIBLE_LIBRARY", "library", "modules"),
    ("ANSIBLE_LOOKUP_PLUGINS", "lookup_plugins", "lookup"),
)


def engine_environment(collections_path: str | None) -> dict[str, str]:
    """Return what Ansible's environment needs beside the operator's own."""
    env = {
        variable: join_paths([*_configured(variable, key, f"plugins/{folder}"), _OUR_PLUGINS / folder])
        for variable, key, folder in _PLUGIN_PATHS
    }
    if collections_path:
        env["ANSIBLE_COLLECTIONS_PATH"] = join_paths(_split(collections_path))
    if os.path.exists(inventory := os.environ.get("ANSIBLE_INVENTORY", "")):  # noqa: PTH110
        env["ANSIBLE_INVENTORY"] = str(Path(inventory).absolute())  # Runs have another working directory.
    return env


def roles_path(content: Role | Playbook, flag: str | None = None) -> list[Path]:
    """Return the role's own folder, then what the user set, the project's `roles`, and Ansible's default."""
    own = [content.path.parent] if isinstance(content, Role) and not content.collection_name else []
    chosen = _split(flag or os.environ.get("ANSIBLE_ROLES_PATH", ""))
    nearest = [folder / "roles" for folder in content.path.parents if (folder / "roles").is_dir()][:1]
    usual = [] if chosen else _configured("ANSIBLE_ROLES_PATH", "roles_path", "roles")
    return list(dict.fromkeys([*own, *chosen, *nearest, Path.cwd() / "roles", *usual]))


def join_paths(paths: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, paths))


def _configured(variable: str, key: str, subfolder: str) -> list[Path]:
    if text := os.environ.get(variable):
        return _split(text)
    named = os.environ.get("ANSIBLE_CONFIG", os.devnull)
    files = _split(f"{named}:{named}/ansible.cfg:~/.ansible.cfg:/etc/ansible/ansible.cfg")
    settings = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
    if file := next(filter(os.path.isfile, files), None):
        try:
            settings.read(file, encoding="utf-8")
        except (configparser.Error, UnicodeError):
            return []  # Ansible reports it.
        if text := settings.get("defaults", key, fallback=""):
            return _split(os.path.expandvars(text.strip("'\"")), base=file.parent)
    home = os.environ.get("ANSIBLE_HOME") or settings.get("defaults", "home", fallback="~/.ansible")
    system = ["/usr/share/ansible", *(["/etc/ansible"] if subfolder == "roles" else [])]
    return [folder / subfolder for folder in _split(os.pathsep.join([home, *system]))]


def _split(text: str, base: Path | None = None) -> list[Path]:
    # Path.expanduser would raise for a UID that has no home, as in a pod.
    names = (os.path.expanduser(name.strip()) for name in text.split(os.pathsep))  # noqa: PTH111
    return [(base or Path.cwd()) / name for name in names if name]
