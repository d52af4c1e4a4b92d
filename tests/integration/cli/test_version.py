import subprocess
import sys
from pathlib import Path

import pytest

from watchkeeper import __version__


@pytest.mark.parametrize("program", ["operator", "ansible-operator", "helm-operator"])
def test_each_program_prints_its_version(program):
    printed = subprocess.check_output([Path(sys.executable).with_name(program), "version"], text=True)
    assert printed.startswith(f'{program} version: "v{__version__}", ')
