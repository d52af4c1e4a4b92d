"""The keys that go with one piece of content: those of a step, which an entry without steps has itself."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic_core import PydanticOmit

from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.expressions import expressions_in
from watchkeeper.project.watches.content import Content, ContentKeys
from watchkeeper.project.watches.keys import AS_TEXT, Data, Inline, Keys, Location, mapping_of, required
from watchkeeper.project.watches.problems import either, quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import unexpanded
from watchkeeper.support.errors import correction

if TYPE_CHECKING:
    from watchkeeper.project.watches.model import Watch

CONTENT = ContentKeys(lambda backend: True)
_FINALIZER_CONTENT = ContentKeys(lambda backend: "finalizer" not in backend.ignores)
_FINALIZER_NAME = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_LONGEST_NAME = 63  # A step's name must fit in a label.
_STEP_NAME = re.compile(rf"[A-Za-z0-9]([\w-]{{0,{_LONGEST_NAME - 2}}}[A-Za-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class Finalizer(Keys):
    """What runs before a resource is deleted."""

    name: Annotated[str, required("example.com/finalizer")]
    """What it is called in the resource's `metadata.finalizers`."""
    content: Annotated[Content | None, _FINALIZER_CONTENT.inline] = None
    vars: Data = field(default_factory=dict)
    """More variables. With these alone, the entry's own content runs."""

    def checked(self, section: Section) -> Self:
        if self.name and not _FINALIZER_NAME.fullmatch(self.name):
            fix = "write one like example.com/cleanup"
            section.error("name", f"{quote(self.name)} is not a finalizer's name; {fix}")
        return self

    def check_against(self, main: Content | None, around: Section) -> None:
        """`around` is the mapping that has the key `finalizer`, and `main` is that mapping's content."""
        if self.content is None and not self.vars:
            fix = f"add {', '.join(_FINALIZER_CONTENT.names())}, or vars for the main content"
            around.error("finalizer", f"has nothing to run; {fix}")
        is_foreign = self.content and main and self.content.backend() is not main.backend()
        if self.content and is_foreign and (section := around.section("finalizer", self.names())):
            rule = "a handler is finalized by a handler, and Ansible by Ansible"
            section.error(self.content.key, f"doesn't suit the entry; {rule}")


class Options(Keys):
    """The base of the keys that one backend adds to an entry or a step."""

    apply_to: ClassVar[str]  # Finishes the warning "KEY is ignored: it applies to".

    @classmethod
    def of(cls, watch: "Watch | Step") -> Self:
        return next((options for options in watch.options if isinstance(options, cls)), None) or cls()


def _option_types() -> list[type[Options]]:
    return [backend.options for backend in backends().values() if backend.options]


AllOptions = Annotated[
    tuple[Options, ...],
    Inline(lambda section, _: tuple(keys.read(section) for keys in _option_types()), _option_types),
]


@dataclass(frozen=True)
class Step(Keys):
    """One part of each run."""

    content: Annotated[Content, CONTENT.inline]
    name: Annotated[str, AS_TEXT] = ""
    """What the status and `outputs` call it. By default it is named after its content."""
    location: Location = field(default="", compare=False)
    vars: Data = field(default_factory=dict)
    """Variables for this step. They win over the entry's."""
    finalizer: Annotated[Finalizer | None, mapping_of(Finalizer)] = None
    """What undoes this step before a resource is deleted. Steps are finalized in reverse."""
    options: AllOptions = ()

    @classmethod
    def prepare(cls, section: Section) -> None:
        if content := chosen_content(section):
            for key, reason in content.backend().ignores.items():
                section.ignore([key], reason)
            ignore_options(section, but=[content.backend()])
        else:
            section.problems.error(section.line, f"the step has nothing to run; add {content_choices()}")

    def checked(self, section: Section) -> Self:
        if self.content is None:
            raise PydanticOmit
        if self.finalizer:
            self.finalizer.check_against(self.content, section)
        if self.name and not _STEP_NAME.fullmatch(self.name):
            rule = (
                f"use up to {_LONGEST_NAME} letters, digits, `-` and `_`, with a letter or digit at each end"
            )
            section.error("name", f"{quote(self.name)} is not a step's name; {rule}")
        stem = re.sub(r"[^A-Za-z0-9-]+", "_", self.content.stem)[:_LONGEST_NAME].strip("_-")
        return replace(self, name=self.name or stem or self.content.key)


def chosen_content(section: Section) -> type[Content] | None:
    """From here on, the section's variables are expanded as that type of content has it."""
    if any(each.key in section and not each.backend().expands_variables for each in CONTENT.types()):
        section.expand = unexpanded
    return CONTENT.chosen(section)


def content_choices(*more: str) -> str:
    usual_first = [each.key for _, backend in sorted(backends().items()) for each in backend.contents[::-1]]
    return either([*usual_first, *more])


def ignore_options(section: Section, but: Collection[Backend]) -> None:
    for backend in backends().values():
        if backend.options and backend not in but:
            section.ignore(backend.options.names(), f"it applies to {backend.options.apply_to}")


def check_order(entry: Section, steps: Sequence[Step], after_all: object) -> None:
    """Each name is given once, and `outputs` names only earlier steps. `after_all` may name any of them."""
    earlier: dict[str, Step] = {}
    for step in steps:
        _check_outputs(entry, step, earlier)
        if (first := earlier.setdefault(step.name, step)) is not step:
            twins = f"those at {first.location} and {step.location} are both called {quote(step.name)}"
            entry.error("steps", f"{twins}; give each its own `name`")
    _check_outputs(entry, after_all, earlier)


def check_independent(entry: Section, reconcilers: Sequence[Step], after_all: object) -> None:
    """Each has a condition of its own, and none depends on another's output."""
    by_condition: dict[str, Step] = {}
    for each in reconcilers:
        if (first := by_condition.setdefault(condition_of(each.name), each)) is not each:
            twins = f"those at {first.location} and {each.location} would share {condition_of(each.name)}"
            entry.error("reconcilers", f"{twins}; give each its own `name`")
    for expression in expressions_in((*reconcilers, after_all)):
        if expression.compiled.steps:
            message = f"{expression.key}: reconcilers give no `outputs`; use `steps` in their place"
            entry.problems.error(expression.line, message)


def condition_of(reconciler: str) -> str:
    """Return the type of a reconciler's condition: `dns-record` has DnsRecordReady."""
    return "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", reconciler)) + "Ready"


def _check_outputs(entry: Section, part: object, earlier: Collection[str]) -> None:
    for expression in expressions_in(part):
        for name in sorted(expression.compiled.steps.difference(earlier)):
            choices = f"use one of {', '.join(earlier)}" if earlier else "add it under `steps`"
            fix = correction(name, earlier) or choices
            message = f"{expression.key}: no earlier step is called {quote(name)}; {fix}"
            entry.problems.error(expression.line, message)
