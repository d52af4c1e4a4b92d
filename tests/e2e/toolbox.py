"""Run `operator` as a user would, with an image builder that needs neither a daemon nor a public registry."""

import os
import platform
import shlex
import ssl
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

PYTHON_IMAGE = "localhost/python:stand-in"
SYSTEM_IMAGE = "localhost/debian:stand-in"
FROM_SYSTEM = "ARG SYSTEM_IMAGE=debian:bookworm-slim\nFROM $SYSTEM_IMAGE"
ISOLATION = ("--isolation=chroot", "--network=host")
APT_SOURCES = (Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list"))
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass
class Toolbox:
    builder: str
    env: dict = field(default_factory=dict)
    build_arguments: list = field(default_factory=list)
    # Buildah's mounts end with each command, even if it is killed.
    wrapper: list = field(default_factory=list)
    store: Path | None = None

    @classmethod
    @contextmanager
    def with_buildah(cls):
        """Use a store of our own, which is kept if E2E_CACHE names a folder for it."""
        with tempfile.TemporaryDirectory(prefix="watchkeeper-e2e-") as scratch:
            store = Path(os.environ.get("E2E_CACHE") or scratch).absolute()
            store.mkdir(parents=True, exist_ok=True)
            config = store / "storage.conf"
            config.write_text(
                f'[storage]\ndriver = "overlay"\ngraphroot = "{store}/images"\nrunroot = "{store}/run"\n'
            )
            arguments = [*ISOLATION, "--pull-never"]
            arguments += [
                f"--build-arg=PYTHON_IMAGE={PYTHON_IMAGE}",
                f"--build-arg=SYSTEM_IMAGE={SYSTEM_IMAGE}",
            ]
            arguments += [f"--volume={ssl.get_default_verify_paths().cafile}:{CERTIFICATES}:ro"]
            # The variants of the base image share their slow steps.
            env = {"CONTAINERS_STORAGE_CONF": str(config), "BUILDAH_LAYERS": "true"}
            toolbox = cls("buildah", env, arguments, ["nice", "unshare", "--mount"], store)
            known = toolbox.run("buildah", "images", "--format={{.Name}}:{{.Tag}}").split()
            if not {PYTHON_IMAGE, SYSTEM_IMAGE} <= set(known):
                toolbox._bootstrap_images(Path(scratch))
            yield toolbox

    def run(self, *command, cwd=None, succeeds=True):
        """Return a command's output."""
        done = subprocess.run(
            [*self.wrapper, *map(str, command)],
            cwd=cwd,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode == 0) == succeeds, f"{command} gave {done.returncode}:\n{done.stdout[-8000:]}"
        return done.stdout

    def operator(self, *arguments, **options):
        return self.run(sys.executable, "-P", "-m", "watchkeeper", *arguments, **options)

    def build(self, project, image, *flags, **options):
        extra = f"--image-build-args={shlex.join(self.build_arguments)}"
        builder = f"--image-builder={self.builder}"
        return self.operator("build", image, builder, extra, *flags, cwd=project, **options)

    def push(self, image):
        is_plain_http = self.builder != "docker" and image.startswith(("127.0.0.1:", "localhost:"))
        extra = ["--image-push-args=--tls-verify=false"] if is_plain_http else []
        self.operator("push", image, f"--image-builder={self.builder}", *extra)

    def push_pause_image(self, registry):
        """Any image that sleeps can hold a pod's namespaces, and this one's layer is needed anyway."""
        self.run("buildah", "push", "--tls-verify=false", SYSTEM_IMAGE, f"docker://{registry}/pause:1")

    def _bootstrap_images(self, scratch):
        """Make the likenesses of debian:slim and python:slim from this machine's own apt sources."""
        archive = scratch / "debian.tar"
        sources = [path for path in APT_SOURCES if path.exists()]
        self.run(
            *("mmdebstrap", "--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io"),
            "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr",  # Or usrmerge brings all of Perl.
            *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale", "info")),
            '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
            *(platform.freedesktop_os_release()["VERSION_CODENAME"], archive, *sources[:1]),
        )
        container = self.run("buildah", "from", "scratch").strip()
        self.run("buildah", "add", container, archive, "/")
        path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self.run("buildah", "config", f"--env={path}", "--cmd=sleep infinity", container)
        self.run("buildah", "commit", container, SYSTEM_IMAGE)
        archive.unlink()
        install = "apt-get update && apt-get install -y --no-install-recommends python3-venv ca-certificates"
        self.run(
            "buildah", "run", *ISOLATION, container, "sh", "-c", f"{install} && rm -r /var/lib/apt/lists"
        )
        self.run("buildah", "commit", "--rm", container, PYTHON_IMAGE)
