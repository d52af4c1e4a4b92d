"""Checks the patches of registry.yml against the installed code, and applies them."""

import functools
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from . import fingerprints

_FALLBACKS = {"forkserver": "the fast engine cannot start", "speedups": "runs are slower"}


@dataclass(frozen=True)
class Patch:
    name: str
    section: str
    reason: str
    fallback: str
    replaces: Mapping[str, str] = field(default_factory=dict)
    setup: str = ""
    sets: str = ""
    uses: str = ""

    @property
    def targets(self) -> list[str]:
        return [*self.replaces, *expand(self.sets), *expand(self.uses)]

    def apply(self) -> None:
        """Only for a patch that `mismatches` has passed, so a missing target is known to be missing."""
        for target, replacement in self.replaces.items():
            path, _, name = target.removesuffix("()").replace(":", ".").rpartition(".")
            try:
                original = getattr(owner := pkgutil.resolve_name(path), name)
            except (ImportError, AttributeError):
                continue
            _replace(owner, name, original, self._load(replacement))
        if self.setup:
            self._load(self.setup)()

    def _load(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.section}.{name.replace('.', ':')}")


def expand(targets: str) -> list[str]:
    """Turn `module:a,b` into `module:a` and `module:b`."""
    groups = (group.split(":") for group in targets.split())
    return [f"{module}:{name}" for module, names in groups for name in names.split(",")]


PATCHES = {
    name: Patch(name, section, **{"fallback": _FALLBACKS.get(section)} | fields)
    for section, patches in yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes()).items()
    for name, fields in patches.items()
}


def mismatches(patches: Iterable[Patch]) -> dict[str, str]:
    """By name, the patches that must be left out, each with a sentence for the log."""
    found, recorded, installed = {}, fingerprints.recorded(), functools.cache(_installed)
    for patch in patches:
        changed = [
            target
            for package, targets in fingerprints.by_package(patch.targets).items()
            if (source := installed(package))
            for target in source.changed(targets, recorded.get((patch.name, package), {}).values())
        ]
        if changed:
            cause = f"unknown code in {', '.join(changed)}"
            found[patch.name] = f"the patch {patch.name} is off ({cause}), so {patch.fallback}"
    return found


def _installed(package: str) -> fingerprints.Source | None:
    try:
        spec = importlib.util.find_spec(package)
    except ImportError:
        return None
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return fingerprints.Source(package, Path(folders[0])) if folders else None


def _replace(owner: Any, name: str, original: Any, new: Any) -> None:
    if callable(new) and next(iter(inspect.signature(new).parameters), "") == "original":
        new = _wrap(original, new)
    setattr(owner, name, new)
    if inspect.ismodule(owner) and inspect.isfunction(original):  # Others may have imported it by name.
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("ansible.") and vars(module).get(name) is original:
                setattr(module, name, new)


def _wrap(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs))
