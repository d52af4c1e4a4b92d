"""What a resource's release is called, and where it is."""

import re
import string
import uuid
from typing import NamedTuple

from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

LONGEST_NAME = 53
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_FIELD = re.compile(r"\{\{-? *\.(Name|Namespace|Kind) *(?:\| *lower *)?-?\}\}")


class ReleaseId(NamedTuple):
    name: str
    namespace: str


def check_template(watch: Watch) -> None:
    template = HelmOptions.of(watch).release_name
    if template and not _NAME.fullmatch(_FIELD.sub("x", template)):
        raise UserError(
            f"{watch.location}: releaseName {template!r} can't make a release's name; use "
            "lower-case letters, digits and dashes with {{ .Name }}, {{ .Namespace }} or {{ .Kind }}"
        )


def namespace_of(resource: Ref) -> str:
    return resource.namespace or "default"


def wanted_name(template: str | None, resource: Ref) -> str:
    fields = {"Name": resource.name, "Namespace": namespace_of(resource), "Kind": resource.gvk.kind.lower()}
    return _FIELD.sub(lambda match: fields[match[1]], template) if template else resource.name


def for_step(resource: Ref, step: str) -> str:
    return f"{resource.name}-{step.lower().replace('_', '-')}"


def legacy_name(resource: Obj) -> str:
    metadata = resource["metadata"]
    return f"{metadata['name']}-{_base36(metadata['uid'])}"


def name_problem(name: str) -> str | None:
    if len(name) > LONGEST_NAME:
        return (
            f"The release's name {name!r} has {len(name)} characters and Helm allows {LONGEST_NAME}; "
            "use a shorter name for the resource"
        )
    if not _NAME.fullmatch(name):
        return f"Helm allows no release named {name!r}; use lower-case letters, digits and dashes"
    return None


def _base36(uid: str) -> str:
    """Spell the UID as operator-sdk 0.x did in its release names."""
    try:
        raw = uuid.UUID(uid).bytes
    except ValueError:
        return ""
    number, digits = int.from_bytes(raw), ""
    while number:
        number, digit = divmod(number, 36)
        digits = (string.digits + string.ascii_lowercase)[digit] + digits
    return "0" * (len(raw) - len(raw.lstrip(b"\0"))) + digits
