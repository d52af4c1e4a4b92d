"""Prints what users can import or ask pytest for. The public names load lazily, so each is really loaded."""

import builtins
import contextlib
import importlib
import inspect
import io
import re
import sys

import pytest


def print_names(module):
    for name in module.__all__:
        found = getattr(module, name)
        print(f"{module.__name__}.{name} is a {'class' if inspect.isclass(found) else 'function'}")
        for base in getattr(found, "__mro__", ()):
            for package in (builtins, importlib.import_module("pydantic"), module):
                if getattr(package, base.__name__, None) is base:
                    print(f"{module.__name__}.{name} is a subclass of {base.__name__}")


def pytest_says(flag):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = pytest.main([flag, "-p", sys.argv[1], "-p", "no:cacheprovider", "--color=no"])
    if status:
        sys.exit(output.getvalue())
    return output.getvalue()


for public in ("watchkeeper", "watchkeeper.testing"):
    print_names(importlib.import_module(public))
for name, scope in re.findall(r"^(\w+)(?: \[(\w+) scope\])? -- ", pytest_says("--fixtures"), re.MULTILINE):
    print(f"pytest has the fixture {name}, of scope {scope or 'function'}")
for option in re.findall(r"^  (?:-\w, )?(--[\w-]+|\w+(?= \())", pytest_says("--help"), re.MULTILINE):
    print(f"pytest has the option {option}")
for marker in re.findall(r"^@pytest\.mark\.(\w+)", pytest_says("--markers"), re.MULTILINE):
    print(f"pytest has the marker {marker}")
