"""Build a project's image, and the base image that it starts from."""

import hashlib
import importlib.metadata
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import watchkeeper
from watchkeeper.project.backend import FULL_IMAGE, IMAGE_VARIANT, Backend
from watchkeeper.project.dockerfile import Dockerfile, Instruction
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import ansible_release, build_flags
from watchkeeper.tools.shipping.base_images import BaseImage
from watchkeeper.tools.shipping.builders import Builder

BASE_IMAGE = str(BaseImage())

_PACKAGE = Path(watchkeeper.__file__).parent
# A wheel carries these in its metadata folder; see pyproject.toml.
_BUILD_FILES = (
    *("pyproject.toml", "README.md", "build/Dockerfile", "build/conda-pins.txt", "build/pypi-pins.txt"),
    *("build/dependencies.py", "build/programs.py", "build/system.py"),
)
_SOURCE_LABEL = "dev.watchkeeper.source"
_UBI = "redhat/ubi9-minimal"
_NAME_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+\])(?::\d+)?/)?{_NAME_PART}(?:/{_NAME_PART})*"
    r"(?::\w[\w.-]{0,127})?(?:@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)


def base_image(backends: Collection[Backend], *, ubi: bool = False) -> str:
    """Return the name of the smallest base image that can run content of all these backends."""
    return str(BaseImage(ubi=ubi).for_backends(backends))


def check_image_name(image: str) -> None:
    if not _IMAGE.fullmatch(image):
        raise UserError(f"{image!r} is not an image name; write it as registry.example.com/team/name:tag")


def build_project(
    project: Project,
    builder_name: str | None,
    image: str,
    arguments: Sequence[str],
    say: Callable[[str], None],
) -> None:
    """Build the project's image, and first each base image that is missing or from other sources."""
    chosen = build_flags.values(arguments, "--file")
    path = Path(chosen[-1]) if chosen else project.dockerfile()
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""  # The builder also takes a URL.
    dockerfile = Dockerfile(text, path.name, project.root)
    given = build_flags.build_arguments(arguments)
    # Another Dockerfile or stage may be meant for another watches file.
    if not chosen and not build_flags.values(arguments, "--target"):
        for base in bases_of(dockerfile.image, given):
            _check_content(project, base, path)
    builder = Builder.choose(builder_name)
    for base in bases_of(dockerfile.instructions, given):
        if base.is_local:
            _ensure_base(builder, replace(base, registry=""), path, arguments, say)
    builder.build(image, None if chosen else path, project.root, arguments)


def bases_of(instructions: Iterable[Instruction], given: Mapping[str, str]) -> list[BaseImage]:
    """Return those of our base images that the stages start from, with these build arguments."""
    starts = (replace(each, scope={**each.scope, **given}) for each in instructions if each.name == "FROM")
    found = (BaseImage.parse(word) for start in starts for word in start.words())
    return list(dict.fromkeys(filter(None, found)))


def _check_content(project: Project, base: BaseImage, dockerfile: Path) -> None:
    if base.variant == FULL_IMAGE:
        return
    try:
        contents = [(watch, content) for watch in project.watches() for content in watch.contents]
    except UserError:  # It may name what only the image has. The operator checks again when it starts.
        return
    for watch, content in contents:
        if not content.backend().runs_in(base.variant):
            needed = base.for_backends([each.backend() for _, each in contents])
            raise UserError(
                f"{watch.location}: the base image {base} can't run the {content.key} {content}; "
                f"change it to {needed} in {dockerfile}"
            )


def _ensure_base(
    builder: Builder, base: BaseImage, dockerfile: Path, arguments: Sequence[str], say: Callable[[str], None]
) -> None:
    description = builder.inspect(str(base))
    if base != (current := replace(base, version=watchkeeper.__version__)):
        if description is None:
            raise UserError(
                f"{dockerfile} starts from {base}, which {builder.name} does not have and which is "
                f"published nowhere; change it to {current}"
            )
        return
    if description is None:
        reason = "first. This happens once"
    elif _SOURCE_LABEL in description and _source_digest() not in description:
        reason = "again, because Watchkeeper or Ansible has changed since"
    else:
        return
    if not builder.is_docker and build_flags.has_several_platforms(arguments):
        shared = replace(base, registry="REGISTRY/")
        raise UserError(
            f"{builder.name} would keep {base} for only one of these platforms; run `operator build --base "
            f"{shared} --manifest {shared} --push` with the same platforms, and start from that image"
        )
    say(f"Building the base image {base} {reason}.")
    build_base(builder, str(base), build_flags.for_any_image(arguments))


def build_base(builder: Builder, image: str, arguments: Sequence[str]) -> None:
    """Build the variant that the name says, or else the one that the build arguments do."""
    base = BaseImage.parse(image)
    options = [f"--label={_SOURCE_LABEL}={_source_digest()}", *ansible_release.build_arguments()]
    options += [f"--build-arg=SYSTEM_IMAGE={_UBI}"] if base and base.ubi else []
    options += build_flags.without(arguments, ("--file", "--target"))
    options += [f"--build-arg={IMAGE_VARIANT}={base.variant}"] if base else []
    with tempfile.TemporaryDirectory(prefix="watchkeeper-base-") as folder:
        context = Path(folder)
        for name, source in _base_sources().items():
            (context / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, context / name)
        builder.build(image, context / "build/Dockerfile", context, options)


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
