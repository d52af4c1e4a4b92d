"""Install the base image's Python packages, in three steps that a builder can cache.

Run beside pyproject.toml: `dependencies.py common`, `variant NAME ANSIBLE COLLECTION...`, and `own NAME`.
"""

import compileall
import ensurepip
import locale
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Collection
from pathlib import Path

HERE = Path(__file__).parent
SITE = Path(sysconfig.get_path("purelib"))
SCRIPTS = Path(sysconfig.get_path("scripts"))
STAGED = Path("/staged")  # What goes elsewhere in the image.
OWN = Path("/own")

IN_NO_IMAGE = {"uv"}
# Ansible and what its collections import, and then what only `operator up` and tests use.
ONLY_IN_FULL = {"ansible", "ansible-core", "ansible-runner", "kubernetes", "pytest", "rich", "watchfiles"}
# The packages and the programs that each variant does without.
LEFT_OUT = {
    "full": IN_NO_IMAGE,
    "helm": IN_NO_IMAGE | ONLY_IN_FULL,
    "python": IN_NO_IMAGE | ONLY_IN_FULL | {"helm"},
}
CHOSEN_BY_ANSIBLE = {"ansible", "ansible-core", "resolvelib"}

# Bytecode is as large as its source. These are rarely or never imported, and work without.
NOT_COMPILED = re.compile(
    r"/(kubernetes/aio|pip|community/\w+/plugins/modules|pycparser|cffi|pydoc_data|pydantic/v1|ruamel"
    r"|encodings/(cp|mac_|iso|koi)\w*\.py|watchkeeper/(tools|sandbox|testing))(/|$)"
)
NO_ANSIBLE = """#!/bin/sh
echo "this slim base image has no Ansible; take -{variant} out of its name in the Dockerfile, or remove \\
this step if the project has no roles or playbooks" >&2
exit 1
"""


def name_of(requirement: str) -> str:
    return re.sub(r"[._]", "-", re.split(r"[^\w.-]", requirement)[0].lower())


def requirements(variant: str) -> list[str]:
    listed = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]["dependencies"]
    return [each for each in listed if name_of(each) not in LEFT_OUT[variant]]


def install(*arguments: str | Path, unpinned: Collection[str] = (), pip: Path | None = None) -> None:
    pins = (HERE / "pypi-pins.txt").read_text().splitlines()
    (HERE / "constraints.txt").write_text("\n".join(pin for pin in pins if name_of(pin) not in unpinned))
    command = [sys.executable, "-B", *([pip] if pip else ["-m", "pip"]), "install", "--quiet", "--no-compile"]
    command += ["--no-cache-dir", "--disable-pip-version-check", "--root-user-action=ignore"]
    command += ["--no-warn-script-location", f"--cert={HERE}/ca-certificates.crt"]
    if subprocess.run([*command, f"--constraint={HERE}/constraints.txt", *arguments]).returncode:
        sys.exit("pip could not install the base image's packages; its reason is above")


def compile_all(folder: Path, installed_as: Path) -> None:
    compileall.compile_dir(folder, ddir=installed_as, rx=NOT_COMPILED, quiet=2, workers=0)


def keep_only(names: Collection[str]) -> None:
    collections = {f"{path.parent.name}.{path.name}": path for path in SITE.glob("ansible_collections/*/*/")}
    if unknown := set(names) - set(collections):
        sys.exit(f"the ansible distribution has no {', '.join(unknown)}; install it with ansible-galaxy")
    for name, path in collections.items():
        unwanted = [path / part for part in ("changelogs", "docs", "tests")] if name in names else [path]
        for folder in unwanted:
            shutil.rmtree(folder, ignore_errors=True)


def stop_requiring(site: Path, distribution: str, names: Collection[str]) -> None:
    """Edit an installed package's metadata, or a project's `pip install` would report a conflict."""
    [path] = site.glob(f"{distribution}-*.dist-info/METADATA")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(x for x in lines if name_of(x.partition("Requires-Dist: ")[2]) not in names))


def supply_locale() -> None:
    """Ansible does not start without a UTF-8 locale."""
    try:
        locale.setlocale(locale.LC_ALL, "C.UTF-8")
    except locale.Error:
        shutil.copytree(HERE / "locale", STAGED / "usr/lib/locale")


def install_common() -> None:
    supply_locale()
    [bundled] = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
    install("--ignore-installed", "pip", *requirements("python"), pip=bundled / "pip")
    # Wheels carry debugging symbols, the sources of their extensions, and programs for Windows.
    subprocess.run([SCRIPTS / "strip", "--strip-unneeded", *SITE.rglob("*.so")], check=True)
    for path in [SCRIPTS / "strip", *(x for end in ("c", "cpp", "exe") for x in SITE.rglob(f"*.{end}"))]:
        path.unlink()
    compile_all(SITE.parent, SITE.parent)


def install_variant(variant: str, ansible: str, *collections: str) -> None:
    if variant not in LEFT_OUT:
        sys.exit(f"WATCHKEEPER_VARIANT is {variant!r}; use one of: {', '.join(LEFT_OUT)}")
    if "helm" in LEFT_OUT[variant]:
        (STAGED / "usr/local/bin/helm").unlink()
    if "ansible" in LEFT_OUT[variant]:
        galaxy = SCRIPTS / "ansible-galaxy"
        galaxy.write_text(NO_ANSIBLE.format(variant=variant))
        galaxy.chmod(0o755)
        return
    install(ansible, *requirements(variant), unpinned=() if ansible == "ansible" else CHOSEN_BY_ANSIBLE)
    keep_only(collections)
    shutil.rmtree(SITE / "ansible_test")
    # The distribution asks for one release of ansible-core, though its collections work with several.
    stop_requiring(SITE, "ansible", {"ansible-core"})
    compile_all(SITE, SITE)


def install_own(variant: str) -> None:
    install("--no-deps", f"--prefix={OWN}", *HERE.glob("watchkeeper-*.whl"))
    site = OWN / SITE.relative_to(sys.prefix)
    stop_requiring(site, "watchkeeper", LEFT_OUT[variant])
    compile_all(site, SITE)
    # ansible-galaxy must see our own collections as installed, or it would ask Galaxy for them.
    (site / "ansible_collections").mkdir()
    for namespace in ("operator_sdk", "watchkeeper"):
        ours = f"../watchkeeper/backends/ansible/collections/ansible_collections/{namespace}"
        (site / "ansible_collections" / namespace).symlink_to(ours)


if __name__ == "__main__":
    {"common": install_common, "variant": install_variant, "own": install_own}[sys.argv[1]](*sys.argv[2:])
