"""Compares releases of Ansible and its libraries with the engine's fingerprints, and records new ones.

A RELEASE is a requirement such as ansible-core==2.21.7, a wheel, or the folder of an installed
kubernetes.core. The wheel of `ansible` stands for the kubernetes.core in it. Nothing of a release is run.
"""

import ast
import difflib
import functools
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import click

from watchkeeper.backends.ansible.engine.server.internals import fingerprints
from watchkeeper.backends.ansible.engine.server.internals.fingerprints import COLLECTION, Source
from watchkeeper.backends.ansible.engine.server.internals.registry import PATCHES

_HEADER = (
    "# Patch, package, first release, fingerprints of the targets. Written by tests/engine/fingerprints.py."
)
# By patch and package, as the file of fingerprints is.
TARGETS = {
    (name, package): targets
    for name, patch in PATCHES.items()
    for package, targets in fingerprints.by_package(patch.targets).items()
}


@functools.cache
def open_release(release):
    """Return the package's name, its version and its source."""
    root = Path(release)
    if not root.exists():
        folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
        options = ("--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.13", "--dest", folder)
        subprocess.run([sys.executable, "-m", "pip", "download", *options, release], check=True)
        (root,) = folder.iterdir()
    if root.is_file():
        name, version, *_ = root.name.lower().split("-")
        package = {"ansible_core": "ansible", "ansible": COLLECTION}.get(name, name)
        root = zipfile.Path(root, f"{package.replace('.', '/')}/")
        if package != COLLECTION:
            return package, version, Source(package, root)
    manifest = json.loads((root / "MANIFEST.json").read_text())
    return COLLECTION, manifest["collection_info"]["version"], Source(COLLECTION, root)


def _lines(source, target):
    return [line for node in source.find(target) for line in ast.unparse(node).splitlines()]


@click.group(help=__doc__)
@click.option("--file", type=Path, default=fingerprints.FILE, help="The file of fingerprints.")
def main(file):
    fingerprints.FILE = file


@main.command()
@click.argument("release")
@click.option("--against", metavar="RELEASE", help="Also print how the code differs from this release's.")
def diff(release, against):
    """List the code in RELEASE that would turn a patch off. The exit code is 1 if there is any."""
    (package, _, source), recorded = open_release(release), fingerprints.recorded()
    changed = [
        (key[0], target)
        for key, targets in TARGETS.items()
        if key[1] == package
        for target in source.changed(targets, recorded.get(key, {}).values())
    ]
    for patch, target in changed:
        click.echo(f"{patch}: {target}")
        if against:
            old, new = _lines(open_release(against)[2], target), _lines(source, target)
            click.echo("\n".join(difflib.unified_diff(old, new, against, release, lineterm="")))
    sys.exit(bool(changed))


@main.command()
@click.argument("releases", nargs=-1, required=True)
def record(releases):
    """Declare that the patches fit RELEASES, oldest first."""
    recorded = fingerprints.recorded()
    rows = {  # Without those of patches that have gone or have other targets now.
        key: {version: row for version, row in recorded.get(key, {}).items() if len(row) == len(targets)}
        for key, targets in TARGETS.items()
    }
    for package, version, source in map(open_release, releases):
        for key, targets in TARGETS.items():
            if key[1] == package and source.changed(targets, rows[key].values()):
                label = version + "+" * (version in rows[key])  # An altered copy keeps its version.
                rows[key][label] = list(map(source.fingerprint, targets))
                click.echo(f"{key[0]}: recorded {package} {version}")
    lines = [" ".join([*key, version, *row]) for key in rows for version, row in rows[key].items()]
    fingerprints.FILE.write_text("\n".join([_HEADER, *lines, ""]))


if __name__ == "__main__":
    main()
