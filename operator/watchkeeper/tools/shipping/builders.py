"""Builds and pushes images with Docker, Podman or Buildah."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import build_flags

BUILDERS = ("docker", "podman", "buildah")
_PROBE_SECONDS = 30


@dataclass(frozen=True)
class Builder:
    name: str

    @classmethod
    def choose(cls, name: str | None) -> Self:
        """Return the named builder, or else the first that works."""
        problems = []
        for builder in map(cls, [name] if name else BUILDERS):
            if not (problem := builder._problem()):
                return builder
            problems.append(f"{builder.name} {problem}")
        fix = "choose another with --image-builder" if name else "install or start one of them"
        raise UserError(f"cannot build or push images: {'; '.join(problems)}; {fix}")

    @property
    def is_docker(self) -> bool:
        return self.name == "docker"

    def inspect(self, image: str) -> str | None:
        """Return the builder's description of a local image, or None if it has no such image."""
        verb = ["inspect", "--type=image"] if self.name == "buildah" else ["image", "inspect"]
        answer = programs.run(self.name, *verb, image)
        return None if answer.returncode else answer.stdout

    def build(self, image: str, dockerfile: Path | None, context: Path, arguments: Sequence[str]) -> None:
        """With no `dockerfile`, the arguments name it. `--push` works with every builder."""
        lists = build_flags.values(arguments, "--manifest")
        options = [f"--file={dockerfile}"] if dockerfile else []
        options += [] if image in lists else [f"--tag={image}"]  # An image and a list can't share a name.
        options += arguments if self.is_docker else build_flags.without(arguments, ["--push"])
        self._run(f"build {image}", "build", *options, str(context))
        if build_flags.is_on(arguments, "--push") and not self.is_docker:
            access = build_flags.for_registry(arguments)
            if lists:
                self._run(
                    f"push {image}", "manifest", "push", "--all", *access, lists[-1], f"docker://{image}"
                )
            else:
                self.push(image, access)

    def push(self, image: str, arguments: Sequence[str]) -> None:
        if self.inspect(image) is None:
            raise UserError(f"{self.name} has no image {image}; run `operator build {image}` first")
        self._run(f"push {image}", "push", *arguments, image)

    def _run(self, purpose: str, *arguments: str) -> None:
        if subprocess.run([self.name, *arguments], stdin=subprocess.DEVNULL).returncode:
            raise UserError(f"{self.name} could not {purpose}; its reason is above")

    def _problem(self) -> str | None:
        if not shutil.which(self.name):
            return "is not installed"
        try:  # A client may be installed without its daemon or virtual machine.
            answer = programs.run(self.name, "info", timeout=_PROBE_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"does not work ({error})"
        reason = next((line for line in answer.stderr.splitlines() if line.strip()), "no reason given")
        return f"does not work ({reason.strip()})" if answer.returncode else None
