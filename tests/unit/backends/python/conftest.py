import textwrap

import pytest

from helpers import Kind, write_project
from watchkeeper.project.watches.loader import load_watches

PRELUDE = "from typing import *\nfrom pydantic import *\nfrom watchkeeper import *\n"


@pytest.fixture
def project(tmp_path):
    """Write widgets.py, from line 4, and return the watch whose handler it holds."""

    def write(code, handler="widgets:reconcile", files=None, **keys):
        files = {"widgets.py": PRELUDE + textwrap.dedent(code).lstrip("\n"), **(files or {})}
        write_project(tmp_path, [Kind(group="a.example.com").watch(handler=handler, **keys)], files)
        return load_watches(tmp_path / "watches.yaml").watches[0]

    return write
