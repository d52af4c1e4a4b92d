"""The keys of a webhook."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Literal, Self

from pydantic import ValidateAs, WithJsonSchema

from watchkeeper.kube.objects import GVK
from watchkeeper.project.watches.content import Content, ContentKeys
from watchkeeper.project.watches.keys import (
    Choice,
    Inline,
    Keys,
    Location,
    WholeNumber,
    list_of,
    read_by,
    required,
)
from watchkeeper.project.watches.problems import either, quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.selectors import SelectorManifest

_CONTENT = ContentKeys(lambda backend: backend.serves_webhooks)
_OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")
_URL_PATH = re.compile(r"(/[\w.~-]+)+/?|/", re.ASCII)
_SERVICE_PATH = re.compile(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)*/?")


def _read_path(section: Section, key: str) -> str | None:
    given = section.text(key)
    if given is None:
        return None
    path = "/" + given.removeprefix("/")
    if not _URL_PATH.fullmatch(path):
        section.error(key, f"{quote(given)} is not a URL's path; write one such as /validate-pods")
    elif not _SERVICE_PATH.fullmatch(path):
        message = f"the API server won't call {quote(path)} through a Service; use a-z, 0-9, `-` and `.`"
        section.warn(key, message)
    return path


def _read_operations(section: Section, key: str) -> tuple[str, ...] | None:
    given = [operation.upper() for operation in section.texts(key)]
    for operation in given:
        if operation not in (*_OPERATIONS, "*"):
            section.error(key, f"{quote(operation)} is not allowed; use {', '.join(_OPERATIONS)} or '*'")
    return _OPERATIONS if "*" in given else tuple(dict.fromkeys(given)) or None


@dataclass(frozen=True)
class MatchCondition(Keys):
    """The webhook is called only if this holds."""

    name: Annotated[str, required("not-system")]
    """A name of its own among the webhook's conditions."""
    expression: Annotated[str, required("request.namespace != 'kube-system'")]
    """A CEL expression."""


@dataclass(frozen=True)
class Webhook(Keys):
    """Content that the API server calls before it stores an object, or to convert one."""

    type: Annotated[Literal["validating", "mutating", "conversion"], Choice(required=True)]
    """Whether it refuses objects, changes them, or converts them between versions."""
    content: Annotated[Content, _CONTENT.inline]
    path: Annotated[str, read_by(_read_path)] = ""
    """The path of its URL. By default it is made from the type and the kind."""
    location: Location = field(default="", compare=False)
    timeout_seconds: Annotated[int, WholeNumber(1, 30)] = 10
    """How long the API server waits for the answer."""
    side_effects: Annotated[Literal["None", "NoneOnDryRun"], Choice()] = "None"
    """NoneOnDryRun lets it write to the cluster, except in a dry run."""

    # These keys, from `operations` on, apply to admission only.
    operations: Annotated[
        tuple[str, ...],
        read_by(_read_operations),
        WithJsonSchema({"type": "array", "items": {"enum": [*_OPERATIONS, "*"]}}),
    ] = ("CREATE", "UPDATE")
    """The requests that it is called for."""
    failure_policy: Annotated[Literal["Fail", "Ignore"], Choice()] = "Fail"
    """What becomes of a request if the webhook gives no answer."""
    namespace_selector: SelectorManifest = None
    """Call it only for objects in namespaces with these labels."""
    object_selector: SelectorManifest = None
    """Call it only for objects with these labels."""
    match_conditions: Annotated[
        tuple[Annotated[Mapping[str, str], ValidateAs(MatchCondition, asdict)], ...], list_of(MatchCondition)
    ] = ()
    """Call it only for requests that meet all of these."""

    # Records an error at one of its keys, for the checks that span entries.
    report: Annotated[Callable[[str, str], None], Inline(lambda section, _: section.error)] = field(
        default_factory=lambda: print, compare=False, repr=False
    )

    @classmethod
    def prepare(cls, section: Section) -> None:
        if _CONTENT.chosen(section) is None:
            section.problems.error(
                section.line, f"the webhook has nothing to run; add {either(_CONTENT.names())}"
            )
            section.usable = False
        if (section.text("type") or "").lower() == "conversion":
            section.ignore(cls.names(start="operations"), "a conversion webhook is called for every object")

    def checked(self, section: Section) -> Self:
        names: set[str | None] = set()
        for condition in section.sections("matchConditions", MatchCondition.names()):
            if (name := condition.text("name")) and name in names:
                condition.error("name", f"{quote(name)} is used twice; give each condition its own name")
            names.add(name)
        return self

    def default_path(self, gvk: GVK) -> str:
        if self.type == "conversion":
            return "/convert"
        verb = "mutate" if self.type == "mutating" else "validate"
        return f"/{verb}-{gvk.group.replace('.', '-')}-{gvk.version}-{gvk.kind.lower()}"


def check_apart(webhooks: Iterable[tuple[GVK, Webhook]]) -> None:
    """Only conversions may share a path, and a kind has one for all its versions."""
    by_path: dict[str, Webhook] = {}
    converters: dict[tuple[str, str], Webhook] = {}
    for gvk, webhook in webhooks:
        first = by_path.setdefault(webhook.path, webhook)
        if first is not webhook and not first.type == webhook.type == "conversion":
            webhook.report(
                "path", f"{webhook.path} is taken by {first.location}; give one of them another path"
            )
        if webhook.type == "conversion":
            first = converters.setdefault((gvk.group, gvk.kind), webhook)
            if first is not webhook:
                webhook.report(
                    "type", f"{gvk.kind} is converted by {first.location}; keep one for all versions"
                )
