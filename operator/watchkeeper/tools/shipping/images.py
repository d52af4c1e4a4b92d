"""Build a project's image, and the base image that it starts from."""

import hashlib
import importlib.metadata
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import watchkeeper
from watchkeeper.project.backend import Backend
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import ansible_release
from watchkeeper.tools.shipping.builders import Builder

BASE_IMAGE = f"watchkeeper:{watchkeeper.__version__}"

_PACKAGE = Path(watchkeeper.__file__).parent
# A wheel carries these in its metadata folder; see pyproject.toml.
_BUILD_FILES = ("pyproject.toml", "README.md", "build/Dockerfile", "build/dependencies.py")
_SOURCE_LABEL = "dev.watchkeeper.source"
_OUR_BASE = re.compile(r"^\s*(?:FROM|ARG)\b.*?[\s=\"'](?:localhost/)?(watchkeeper:[\w.-]+)", re.I | re.M)
_NAME_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+\])(?::\d+)?/)?{_NAME_PART}(?:/{_NAME_PART})*"
    r"(?::\w[\w.-]{0,127})?(?:@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)


def base_image(backends: Collection[Backend], *, ubi: bool = False) -> str:
    """Return the name of the smallest base image that can run content of all these backends."""
    named = (name for backend in backends for name in backend.slim_images)
    slim = next((name for name in named if all(name in each.slim_images for each in backends)), None)
    return "-".join(filter(None, [BASE_IMAGE, slim, "ubi" if ubi else None]))


def check_image_name(image: str) -> None:
    if not _IMAGE.fullmatch(image):
        raise UserError(f"{image!r} is not an image name; write it as registry.example.com/team/name:tag")


def ensure_base(
    builder: Builder, dockerfile: Path, arguments: Sequence[str], say: Callable[[str], None]
) -> None:
    """Build the base image if the Dockerfile starts from it, and it is missing or from other sources."""
    wanted = _OUR_BASE.search(dockerfile.read_text("utf-8-sig", "replace"))
    chosen = [match[1] for each in arguments if (match := re.search(r"(?:^|=)BASE_IMAGE=(.*)", each))]
    base = chosen[-1] if chosen else wanted and wanted[1]
    if not base or not base.startswith("watchkeeper:"):
        return
    description = builder.inspect(base)
    if base != BASE_IMAGE:
        if description is None:
            raise UserError(
                f"{dockerfile} starts from {base}, which {builder.name} does not have and which is "
                f"published nowhere; change it to {BASE_IMAGE}"
            )
    elif description is None:
        say(f"Building the base image {base} first. This happens once.")
        build_base(builder, base, arguments)
    elif _SOURCE_LABEL in description and _source_digest() not in description:
        say(f"Building the base image {base} again, because Watchkeeper or Ansible has changed since.")
        build_base(builder, base, arguments)


def build_base(builder: Builder, image: str, arguments: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="watchkeeper-base-") as folder:
        context = Path(folder)
        for name, source in _base_sources().items():
            (context / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, context / name)
        label = f"--label={_SOURCE_LABEL}={_source_digest()}"
        options = [label, *ansible_release.build_arguments(), *_for_base(arguments)]
        builder.build(image, context / "build/Dockerfile", context, options)


def _for_base(arguments: Sequence[str]) -> list[str]:
    """Leave out the arguments that choose or name the project's image. The rest, such as --platform, stay."""
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, has_value, _ = argument.partition("=")
        if flag not in ("-f", "--file", "-t", "--tag", "--target"):
            kept.append(argument)
        elif not has_value:
            next(remaining, None)
    return kept


def _base_sources() -> dict[str, Path]:
    """Return the base image's build context, from the repository or from an installed wheel."""
    home = _PACKAGE.parent.parent
    if _PACKAGE.parent.name != "operator" or not all((home / name).is_file() for name in _BUILD_FILES):
        distribution = importlib.metadata.distribution("watchkeeper")
        folder = f"watchkeeper-{distribution.version}.dist-info/extra_metadata"
        home = Path(str(distribution.locate_file(folder)))
    files = {name: home / name for name in _BUILD_FILES}
    for path in sorted(_PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[f"operator/watchkeeper/{path.relative_to(_PACKAGE)}"] = path
    return files


def _source_digest() -> str:
    digest = hashlib.sha256(" ".join(ansible_release.build_arguments()).encode())
    for name, path in _base_sources().items():
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
