"""A filter that finds, from inside a run, where upstream code has been replaced by code in a folder."""

import sys
from types import FunctionType, SimpleNamespace

UPSTREAM = ("ansible", "jinja2", "kubernetes")


def holds_code_from(folder, value):
    if type(value) is FunctionType:
        return value.__code__.co_filename.startswith(folder)
    if type(value) is SimpleNamespace:
        return any(holds_code_from(folder, each) for each in vars(value).values())
    if type(value) in (property, staticmethod, classmethod):
        return holds_code_from(folder, getattr(value, "fget", None) or getattr(value, "__func__", None))
    return False


def replaced(folder):
    owners = {name: module for name, module in list(sys.modules.items()) if name.startswith(UPSTREAM)}
    for name, module in list(owners.items()):
        for key, value in vars(module).items():
            if isinstance(value, type) and value.__module__ == name:
                owners[f"{name}.{key}"] = value
    return {
        f"{name}.{key}": id(value)
        for name, owner in owners.items()
        for key, value in vars(owner).items()
        if holds_code_from(folder, value)
    }


class FilterModule:
    def filters(self):
        return {"replaced": replaced}
