"""The script that starts a supervisor, or ansible-playbook for the stock engine."""

import importlib
import sys
import types
from pathlib import Path

_PACKAGE = "watchkeeper.backends.ansible.engine"


def register_bare_packages() -> None:
    """Make the engine importable without the packages above it, whose imports would only cost memory."""
    name = _PACKAGE
    for folder in Path(__file__).parents[1:4]:
        package = types.ModuleType(name)
        package.__path__ = [str(folder)]
        sys.modules.setdefault(name, package)
        name = name.rpartition(".")[0]


if __name__ == "__main__":
    register_bare_packages()
    if sys.argv[1] == "playbook":
        importlib.import_module(f"{_PACKAGE}.server.internals.stock_main").main(*sys.argv[2:])
    else:
        importlib.import_module(f"{_PACKAGE}.server.supervisor").supervise(control=int(sys.argv[1]))
