import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scaffolding


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("words", "completed"), [("operator pl", "plan"), ("operator plan --det", "--detailed-exitcode")]
)
def test_bash_completes(tmp_path, words, completed):
    script = scaffolding.operator(tmp_path, "completion bash")
    script += f"\nCOMP_WORDS=({words}); COMP_CWORD={words.count(' ')}"
    script += '\n_operator_completion operator; echo "$COMPREPLY"'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == completed


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_call_the_program_back(tmp_path, shell):
    assert f"_OPERATOR_COMPLETE={shell}_complete" in scaffolding.operator(tmp_path, f"completion {shell}")
