"""Install the base image's dependencies.

Run beside pyproject.toml: `python dependencies.py ANSIBLE_REQUIREMENT COLLECTION...`
"""

import compileall
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

SITE = Path(sysconfig.get_path("purelib"))
# Bytecode is as large as its source. These are rarely or never imported, and work without.
NOT_COMPILED = re.compile(r"/(kubernetes/aio|pip|community/\w+/plugins/modules)/")


def install(ansible: str) -> None:
    requirements = [ansible, *tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True
    )


def keep_only(names: list[str]) -> None:
    collections = {f"{path.parent.name}.{path.name}": path for path in SITE.glob("ansible_collections/*/*/")}
    if unknown := set(names) - set(collections):
        sys.exit(f"the ansible distribution has no {', '.join(unknown)}; install it with ansible-galaxy")
    for name, path in collections.items():
        unwanted = [path / part for part in ("changelogs", "docs", "tests")] if name in names else [path]
        for folder in unwanted:
            shutil.rmtree(folder, ignore_errors=True)


def remove_unused() -> None:
    subprocess.run([sys.executable, "-m", "pip", "uninstall", "--quiet", "--yes", "setuptools"], check=True)
    for folder in [SITE / "ansible_test", *SITE.glob("pip/**/__pycache__")]:
        shutil.rmtree(folder)


if __name__ == "__main__":
    install(sys.argv[1])
    keep_only(sys.argv[2:])
    remove_unused()
    compileall.compile_dir(SITE, rx=NOT_COMPILED, quiet=2, workers=0)
