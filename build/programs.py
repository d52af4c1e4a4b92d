"""Fetch the base image's programs from conda-forge, and keep only what they need to run.

`programs.py install HELM_VERSION` fills /out, and `programs.py pin` writes conda-pins.txt anew.
"""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

PINS = Path(__file__).with_name("conda-pins.txt")
PREFIX = Path("/opt/watchkeeper")  # Conda writes this path into the files that it installs.
SYSTEM = Path("/system")  # It holds a copy of the system's /etc.
OUT = Path("/out")
KEPT = OUT / "opt/watchkeeper"
STAGED = OUT / "staged"  # What goes elsewhere in the image.

PYTHON = "3.12"  # As in operator-sdk's images, whose projects install RPMs such as python3.12-psycopg2.
UNUSED_IN_PYTHON = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "test", "idlelib", "turtledemo", "tkinter", "_tkinter.*", "lib2to3"),
    *("_test*.so", "_ctypes_test.*", "_xxtest*", "xx*.so", "*.a", "*.o"),
)
# Wheels expect these of the system, by these names. Ours serve a system that lacks them.
EXPECTED_BY_WHEELS = ("libgcc_s.so.1", "libz.so.1")
# Red Hat's, Debian's and SUSE's. Helm looks in the same places.
TRUST_STORES = (
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/ssl/certs/ca-certificates.crt",
    "etc/ssl/ca-bundle.pem",
)


async def solve(python: str, helm: str, pins: list[str]) -> list[rattler.RepoDataRecord]:
    specs = [
        f"python {python}.*",
        f"kubernetes-helm {helm}",
        "ca-certificates",
        "curl",
        "gzip",
        "tar",
        "tini",
    ]
    specs += ["patchelf", f"binutils_impl_{rattler.Subdir.current()}"]  # These two only serve this script.
    # The system's glibc may be older than that of this stage.
    system = rattler.VirtualPackage.detect(
        rattler.VirtualPackageOverrides(libc=rattler.Override.string("2.17"))
    )
    constraints = [*pins, "icu <0"]  # ICU takes 40 MB, and curl and SQLite have builds that do without.
    records = await rattler.solve(["conda-forge"], specs, constraints=constraints, virtual_packages=system)
    # binutils depends on a compiler's headers, and does not use them.
    return [each for each in records if not each.name.normalized.startswith(("sysroot", "kernel-headers"))]


def python_version() -> str:
    """Match the system's own Python if that is new enough, so that its packages can be imported."""
    found = re.match(r"Python 3\.(\d+)", (SYSTEM / "etc/python-version").read_text())
    return f"3.{found[1]}" if found and int(found[1]) >= 11 else PYTHON


def pins_for(python: str, helm: str) -> list[str]:
    """Return the pins, less those that the build's arguments contradict."""
    pins = dict(line.split("==") for line in PINS.read_text().splitlines() if not line.startswith("#"))
    for name, wanted in (("python", f"{python}.*"), ("libpython", f"{python}.*"), ("kubernetes-helm", helm)):
        if name in pins and not rattler.VersionSpec(wanted).matches(rattler.Version(pins[name])):
            del pins[name]
    return [f"{name} =={version}" for name, version in pins.items()]


def find(tool: str) -> Path:
    return next(PREFIX.glob(f"bin/*-conda-linux-gnu-{tool}"), PREFIX / "bin" / tool)


def run(tool: str, *arguments: str | Path) -> str:
    return subprocess.check_output([find(tool), *arguments], text=True)


def keep(source: str | Path, target: str | Path) -> Path:
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(PREFIX / source, target)
    target.chmod(target.stat().st_mode & 0o755)  # Conda's files are the group's to write, and that is ours.
    return target


def keep_programs(python: str) -> list[Path]:
    """Copy the programs and their data, and return the files that may need libraries."""
    for folder in (f"lib/python{python}", f"include/python{python}"):
        shutil.copytree(PREFIX / folder, KEPT / folder, ignore=UNUSED_IN_PYTHON, copy_function=keep)
    (KEPT / f"lib/python{python}/site-packages").mkdir()
    binaries = [*KEPT.rglob("*.so"), keep(f"bin/python{python}", KEPT / f"bin/python{python}")]
    for name in ("python", "python3"):
        (KEPT / "bin" / name).symlink_to(f"python{python}")
    for name in ("helm", "tini"):
        keep(f"bin/{name}", STAGED / "usr/local/bin" / name)
    binaries.append(keep(find("strip"), KEPT / "bin/strip"))  # dependencies.py uses it, and removes it.
    return binaries + [keep(f"bin/{name}", KEPT / "fallback" / name) for name in ("curl", "gzip", "tar")]


def keep_libraries(binaries: list[Path]) -> None:
    """Copy the libraries under names of their own, as auditwheel does.

    Under their usual names they would be given to the system's libraries too, once Python loads one. Red
    Hat's libldap, which psycopg2 needs, does not load with another's OpenSSL.
    """

    def renamed(name: str) -> str:
        return name if name in EXPECTED_BY_WHEELS else name.replace(".so", "-watchkeeper.so", 1)

    remaining = binaries + [keep(f"lib/{name}", KEPT / "lib" / name) for name in EXPECTED_BY_WHEELS]
    while remaining:
        binary = remaining.pop()
        run("strip", "--strip-unneeded", binary)
        edits = ["--set-soname", binary.name] if "-watchkeeper.so" in binary.name else []
        for name in run("patchelf", "--print-needed", binary).split():
            if (PREFIX / "lib" / name).exists() and name != renamed(name):
                edits += ["--replace-needed", name, renamed(name)]
                if not (library := KEPT / "lib" / renamed(name)).exists():
                    remaining.append(keep(f"lib/{name}", library))
        if edits:
            run("patchelf", *edits, binary)


def trust_system() -> None:
    """Use the system's trust store, so that a CA which a project adds there counts. Supply one if need be."""
    # Buildah leaves an empty file where it has mounted one.
    present = (path for path in TRUST_STORES if os.path.lexists(SYSTEM / path))
    store = next((path for path in present if (SYSTEM / path).lstat().st_size), None)
    if store is None:
        store = "etc/ssl/certs/ca-certificates.crt"
        keep("ssl/cacert.pem", STAGED / store)
    keep("ssl/openssl.cnf", KEPT / "ssl/openssl.cnf")
    for name, target in (("cert.pem", store), ("cacert.pem", store), ("certs", "etc/ssl/certs")):
        (KEPT / "ssl" / name).symlink_to(f"/{target}")


def lend_to_next_stage() -> None:
    """It downloads with what this stage trusts, and its system may have no locale."""
    (OUT / "source").mkdir()
    shutil.copy(os.environ["SSL_CERT_FILE"], OUT / "source/ca-certificates.crt")
    for folder in Path("/usr/lib/locale").glob("C.*"):
        shutil.copytree(folder, OUT / "source/locale" / folder.name)


def list_packages() -> None:
    """Leave conda's record of each package that gave a file, where scanners look for it."""
    (KEPT / "conda-meta").mkdir()
    kept = {path.name.replace("-watchkeeper", "") for path in OUT.rglob("*") if path.is_file()}
    for path in PREFIX.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        if any(
            re.match(r"(bin|lib|ssl)/[^/]+$", file) and Path(file).name in kept for file in record["files"]
        ):
            fields = {key: record.get(key) for key in ("name", "version", "build", "subdir", "license")}
            (KEPT / "conda-meta" / path.name).write_text(json.dumps(fields))


async def install(helm: str) -> None:
    python = python_version()
    records = await solve(python, helm, pins_for(python, helm))
    await rattler.install(records, PREFIX, show_progress=False)
    keep_libraries(keep_programs(python))
    trust_system()
    list_packages()
    lend_to_next_stage()
    for folder in (PREFIX, Path.home() / ".cache/rattler"):  # The builder would keep them as a layer.
        shutil.rmtree(folder, ignore_errors=True)


async def pin() -> None:
    [helm] = re.findall(r'ARG HELM_VERSION="(.*)"', Path(__file__).with_name("Dockerfile").read_text())
    lines = sorted(f"{each.name.normalized}=={each.version}\n" for each in await solve(PYTHON, helm, []))
    PINS.write_text(
        "# The base image's packages from conda-forge. `make pins` writes this.\n" + "".join(lines)
    )


if __name__ == "__main__":
    asyncio.run({"install": install, "pin": pin}[sys.argv[1]](*sys.argv[2:]))
    os._exit(0)  # Rattler's threads may crash an interpreter that is shutting down.
