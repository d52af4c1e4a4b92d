"""Works out where Ansible looks for roles and modules, since the operator never imports Ansible."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.engine.ansible_cfg import configured_paths, split_paths
from watchkeeper.backends.ansible.engine.wire import PROJECT_VARIABLE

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
        variable: _joined([*_configured(variable, key, f"plugins/{folder}"), _OUR_PLUGINS / folder])
        for variable, key, folder in _PLUGIN_PATHS
    }
    if collections_path:
        env["ANSIBLE_COLLECTIONS_PATH"] = _joined(split_paths(collections_path))
    if os.path.exists(inventory := os.environ.get("ANSIBLE_INVENTORY", "")):  # noqa: PTH110
        env["ANSIBLE_INVENTORY"] = str(Path(inventory).absolute())  # Runs have another working directory.
    return env


def stand_in_for_the_image(project: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variable that leads the image's paths into the project, unless this is the image."""
    is_image = "KUBERNETES_SERVICE_HOST" in environ or project.is_relative_to("/opt/ansible")
    return {} if is_image else {PROJECT_VARIABLE: str(project)}


def roles_path(content: Role | Playbook, flag: str | None = None) -> list[Path]:
    """Return the role's own folder, then what the user set, the project's `roles`, and Ansible's default."""
    own = [content.path.parent] if isinstance(content, Role) and not content.collection_name else []
    chosen = split_paths(flag or os.environ.get("ANSIBLE_ROLES_PATH", ""))
    nearest = [folder / "roles" for folder in content.path.parents if (folder / "roles").is_dir()][:1]
    usual = [] if chosen else _configured("ANSIBLE_ROLES_PATH", "roles_path", "roles")
    return list(dict.fromkeys([*own, *chosen, *nearest, Path.cwd() / "roles", *usual]))


def _configured(variable: str, key: str, subfolder: str) -> list[Path]:
    return split_paths(os.environ.get(variable) or _joined(configured_paths([key], subfolder)))


def _joined(paths: Iterable[Path | str]) -> str:
    return os.pathsep.join(map(str, paths))
