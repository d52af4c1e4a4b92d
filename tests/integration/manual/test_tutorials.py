"""Follows each tutorial as a reader would, taking every command, file and result from the page itself.

- In a `console` block, `$ ` starts a command. If output follows, the command must print exactly that, where
  `...` matches any text and all white space is alike. It must succeed, unless its comment says "refused".
- Any other block has the path of a file as its title. It replaces that file or is added at its end.
- `operator up local` runs in the background, until the text says to press Ctrl-C.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import REPOSITORY
from watchkeeper.support import programs
from watchkeeper.testing import eventually

STEP = re.compile(r"^```(?P<header>[^\n]*)\n(?P<body>.*?)^```$|^Press Ctrl-C", re.MULTILINE | re.DOTALL)
FILE_HEADER = re.compile(r'\w+ title="(?P<path>\S+)(?P<adds> \(add at the end\))?"')
# The operator acts a moment after a change, so a command that only looks is repeated until it agrees.
LOOKS = ("kubectl get ", "kubectl explain ", "helm ", "operator explain ")


def check_output(command, shown, printed):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    agrees = re.fullmatch(pattern, " ".join(printed.split()))
    assert agrees, f"$ {command}\nThe page shows:\n{shown}\nThe command printed:\n{printed}"


class Reader:
    """A person with two terminals: one for the operator, and one for all other commands."""

    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "operator.log"
        self.operator = None
        tools = [Path(sys.executable).parent, programs.find("kubectl").parent, programs.find("helm").parent]
        path = os.pathsep.join(map(str, [*tools, *os.get_exec_path()]))
        self.env = os.environ | {"PATH": path, "KUBECACHEDIR": str(folder / "kubectl-cache")}

    def follow(self, page):
        for step in STEP.finditer(page):
            if step["header"] is None:
                self.press_ctrl_c()
            elif step["header"] == "console":
                for entry in re.split(r"^\$ ", step["body"], flags=re.MULTILINE)[1:]:
                    self.type(*entry.split("\n", 1))
            else:
                self.edit(step["header"], step["body"])

    def type(self, command, shown):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
        elif command.startswith("operator up local"):
            self.start_operator(command, shown)
        elif command == "export KUBECONFIG=...":
            self.env["KUBECONFIG"] = re.search(r"export KUBECONFIG=(\S+)", self.log.read_text())[1]
        elif command.startswith(LOOKS):
            assert shown, f"the page shows no result of `{command}`"
            eventually(lambda: self.run(command, shown))
        else:
            self.run(command, shown)

    def run(self, command, shown):
        process = self.spawn(command, subprocess.PIPE)
        printed, _ = process.communicate()
        is_refused = "refused" in command.partition("  # ")[2]
        assert (process.returncode != 0) == is_refused, f"$ {command}\n{printed}"
        if shown:
            check_output(command, shown, printed)
        return True

    def spawn(self, command, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            f"exec {command}", shell=True, cwd=self.folder, env=self.env, text=True, **streams
        )

    def edit(self, header, text):
        file = FILE_HEADER.fullmatch(header)
        assert file, f"a block of the kind {header!r} is neither commands nor a file"
        path = self.folder / file["path"]
        path.write_text((path.read_text() if file["adds"] else "") + text)

    def start_operator(self, command, shown):
        with self.log.open("w") as log:
            self.operator = self.spawn(command, log)
        last_lines = ("Press Ctrl-C to stop", "Saved files are reloaded")
        eventually(
            lambda: self.operator.poll() is not None or all(x in self.log.read_text() for x in last_lines),
            timeout=120,
        )
        check_output(command, shown, self.log.read_text())

    def press_ctrl_c(self):
        self.operator.send_signal(signal.SIGINT)
        assert self.operator.wait(timeout=60) == 0
        assert not Path(self.env["KUBECONFIG"]).exists()

    def close(self):
        if self.operator:
            self.operator.terminate()
            self.operator.wait(timeout=60)
            print(self.log.read_text())  # pytest shows this if the test has failed.


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    reader.close()


@pytest.mark.slow
@pytest.mark.timeout(480)
@pytest.mark.parametrize("name", ["ansible", "helm", "python"])
def test_a_tutorial_does_what_it_says(reader, name):
    reader.follow((REPOSITORY / f"docs/tutorials/{name}.md").read_text())
    assert reader.operator.returncode == 0  # The page did start the operator, and stopped it.
