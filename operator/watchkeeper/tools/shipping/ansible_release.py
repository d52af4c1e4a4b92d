"""Lets a project stay on ansible-core 2.18, as ansible-operator has it. 2.19 changed what templates give."""

import importlib.metadata
import re

from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError

_WITH_2_18 = "ansible<12"
_UPSTREAM_BASE = re.compile(r"^\s*(?:FROM|ARG)\b.*[/-]ansible-(?:rhel\d+-)?operator\b", re.I | re.M)


def build_arguments() -> list[str]:
    """Give the base image ansible-core 2.18 if that is the release installed here."""
    return [f"--build-arg=ANSIBLE={_WITH_2_18}"] if _installed().startswith("2.18.") else []


def migration_note(project: Project) -> str | None:
    try:
        dockerfile = project.dockerfile()
        starts_from_upstream = _UPSTREAM_BASE.search(dockerfile.read_text("utf-8-sig", "replace"))
    except (UserError, OSError):
        return None
    if not starts_from_upstream or build_arguments():
        return None
    return (
        f"Note: {dockerfile.name} starts from ansible-operator, whose ansible-core is 2.18 or older. "
        f"This is {_installed()}, where some templates fail or give other results. "
        "Run `operator migrate`, which keeps the project on 2.18, here and in your image."
    )


def _installed() -> str:
    return importlib.metadata.version("ansible-core")
