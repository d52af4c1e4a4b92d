"""A project's Dockerfile."""

from pathlib import Path

from watchkeeper.support.errors import UserError

_NAMES = ("Dockerfile", "build/Dockerfile", "Containerfile")


def find_dockerfile(project: Path) -> Path:
    for name in _NAMES:
        if (project / name).is_file():
            return project / name
    raise UserError(f"{project} has no Dockerfile or build/Dockerfile; run this in an operator's folder")


def read_dockerfile(dockerfile: Path) -> str:
    return dockerfile.read_text(encoding="utf-8-sig", errors="replace")
