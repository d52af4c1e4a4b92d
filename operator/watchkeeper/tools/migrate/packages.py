"""Pins the release that the content was written for, and lifts the pins that Watchkeeper can't run with."""

import fnmatch
import importlib.metadata
import re
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from watchkeeper.backends.authoring import UpstreamPin
from watchkeeper.project.pins import PACKAGES_FILE, Package
from watchkeeper.tools.migrate.dockerfile import Image
from watchkeeper.tools.migrate.journal import Journal

PINS = "Pins"

_IGNORE_FILES = (".containerignore", ".dockerignore")


def can_hold_together(one: SpecifierSet, other: SpecifierSet) -> bool:
    """Tell whether two ranges share a version. If they do, one is at an end of either, or just past it."""
    candidates = ["0"]
    for each in (*one, *other):
        try:
            end = Version(each.version.removesuffix(".*"))
        except InvalidVersion:
            return True
        candidates += [str(end), f"{end.base_version}.0.0.1"]
    return any((one & other).contains(version, prereleases=True) for version in candidates)


def lift_conflicts(journal: Journal, packages: Sequence[Package]) -> list[Package]:
    """Return the packages whose pins stand."""
    declared = map(Requirement, importlib.metadata.requires("watchkeeper") or ())
    needed = {canonicalize_name(each.name): each for each in declared if each.marker is None}
    standing = []
    for package in packages:
        pin = package.requirement
        ours = needed.get(canonicalize_name(pin.name)) if pin else None
        if pin is None or ours is None or can_hold_together(pin.specifier, ours.specifier):
            standing.append(package)
            continue
        reason = f"Watchkeeper needs {ours}, which the base image has."
        if "--hash" not in package.text and (text := _without_version(journal, package, pin.name)):
            journal.edit(package.path, text, reason)
        else:
            journal.by_hand(
                package.path, package.line, f"{reason} Remove this pin.", f"{pin.name}{pin.specifier}"
            )
    return standing


def _without_version(journal: Journal, package: Package, name: str) -> str | None:
    """Return None if the version is not written there, as when a build argument gives it."""
    lines = journal.files.read(package.path).split("\n")
    pinned = re.compile(rf"(?<![\w.-])({re.escape(name)}(?:\[[^]]*\])?)(?: *,? *[<>=!~]=?=? *\d[\w.*]*)+")
    for index in range(package.line - 1, len(lines)):
        lines[index], count = pinned.subn(r"\1", lines[index], count=1)
        if count:
            return "\n".join(lines)
        if not lines[index].rstrip().endswith("\\") and not lines[index].lstrip().startswith("#"):
            break
    return None


def settle(
    journal: Journal,
    image: Image | None,
    pin: UpstreamPin,
    packages: Sequence[Package],
    *,
    keeps: bool | None,
) -> bool:
    """Tell whether the pin must be added, and remove it if the user asks for that.

    With no wish of the user's, a project gets it as it leaves upstream's image, and at no later run.
    """
    named = [
        each
        for each in packages
        if each.requirement and canonicalize_name(each.requirement.name) in pin.packages
    ]
    own = next(
        (each for each in named if each.requirement and (each.requirement.specifier or each.requirement.url)),
        None,
    )
    origin = image and image.origin
    if keeps is False:
        if not _remove_pin(journal, image, pin) and own:
            advice = "This pin is the project's own, so it stays. To move to the current release, remove it."
            journal.by_hand(own.path, own.line, advice, own.text)
        return False
    if own:
        if own.text != pin.requirement:
            advice = f"The project chooses its release itself. Upstream's image has {pin.release}."
            journal.note(PINS, own.path, own.line, advice, own.text)
        return False
    if not keeps and image and not origin:
        journal.note(
            PINS, "", 0, f"Nothing pins {pin.release}, so the project gets the base image's release."
        )
        return False
    if image and image.first and origin and (origin.release or pin.since) < pin.since:
        advice = f"This image is from before {pin.release}, the oldest that Watchkeeper runs. Test with care."
        journal.note(PINS, image.path, image.first.line, advice, origin.image)
    for each in (each for each in named if image and each.path == image.path):
        advice = (
            f"This may install a later release than {pin.release} again. Remove it: the base image has it."
        )
        journal.by_hand(each.path, each.line, advice, each.text)
    return True


def add_pin(journal: Journal, image: Image | None, pin: UpstreamPin, packages: Sequence[Package]) -> None:
    files = journal.files
    reason = f"Keep {pin.release}, as upstream's image has, so that templates mean what they meant."
    text = files.read(PACKAGES_FILE) if files.exists(PACKAGES_FILE) else ""
    is_installed = image is None or any(each.path == PACKAGES_FILE for each in packages)
    # A file that the image does not install is for development, and an ignored one can't be copied.
    if image and not is_installed and (text not in ("", _entry(pin)) or _is_ignored(image)):
        journal.edit(image.path, image.with_steps(_inline_steps(pin)), reason)
        return
    if _entry(pin) not in text:
        journal.edit(
            PACKAGES_FILE, text + ("\n" if text[-1:] not in ("", "\n") else "") + _entry(pin), reason
        )
    if image and not is_installed:
        journal.edit(image.path, image.with_steps(_steps(image)), f"Install {PACKAGES_FILE} in the image.")


def _remove_pin(journal: Journal, image: Image | None, pin: UpstreamPin) -> bool:
    """Take back what `add_pin` wrote, and return whether there was any. The project's own pin stays."""
    files = journal.files
    reason = f"Move from {pin.release} to the release that the base image has."
    text = files.read(PACKAGES_FILE) if files.exists(PACKAGES_FILE) else ""
    is_listed, rest = _entry(pin) in text, text.replace(_entry(pin), "")
    if image is None:
        if is_listed:  # The file stays, since a Dockerfile elsewhere may copy it.
            journal.edit(PACKAGES_FILE, rest, reason)
        return is_listed
    before = image.text
    for steps in (_inline_steps(pin), *([_steps(image)] if is_listed and not rest else [])):
        journal.edit(image.path, image.text.replace(f"\n\n{steps}", ""), reason)
    if is_listed:
        journal.edit(PACKAGES_FILE, rest if rest or PACKAGES_FILE in image.text else None, reason)
    return is_listed or image.text != before


def _entry(pin: UpstreamPin) -> str:
    return f"{_comment(pin)}\n{pin.requirement}\n"


def _comment(pin: UpstreamPin) -> str:
    return f"# `operator migrate --check` lists what would change with a later release than {pin.release}."


def _steps(image: Image) -> str:
    copy = f"COPY {image.in_context(PACKAGES_FILE)} ${{HOME}}/{PACKAGES_FILE}"
    return f"{copy}\nUSER root\nRUN pip3 install -r ${{HOME}}/{PACKAGES_FILE}\nUSER 1001"


def _inline_steps(pin: UpstreamPin) -> str:
    return f"{_comment(pin)}\nUSER root\nRUN pip3 install '{pin.requirement}'\nUSER 1001"


def _is_ignored(image: Image) -> bool:
    """Tell whether the build's context may leave the file out. The last pattern that matches decides."""
    path, is_ignored = image.in_context(PACKAGES_FILE), False
    file = next((image.context / name for name in _IGNORE_FILES if (image.context / name).is_file()), None)
    for line in file.read_text("utf-8-sig", "replace").split() if file else ():
        pattern = line.lstrip("!").strip("/").removeprefix("./").replace("**/", "*")
        if fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path, f"{pattern}/*"):
            is_ignored = not line.startswith("!")
    return is_ignored
