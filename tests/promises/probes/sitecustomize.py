"""Notes each unset variable of the environment that Python code asks for, in the file that LOOKUPS names.

Python imports this at start-up when its folder is on PYTHONPATH, so subprocesses are covered too.
"""

import os

_look_up = type(os.environ).__getitem__
_file = os.environ.get("LOOKUPS")
_noted = set()


def _note_if_unset(environment, name):
    try:
        return _look_up(environment, name)
    except KeyError:
        if isinstance(name, str) and name not in _noted:
            _noted.add(name)
            with open(_file, "a") as lookups:  # noqa: PTH123
                print(name, file=lookups)
        raise


if _file:
    type(os.environ).__getitem__ = _note_if_unset
