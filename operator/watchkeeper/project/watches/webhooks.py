"""Reads the `webhooks` of each entry, and keeps their paths apart."""

import re
from typing import Literal

from watchkeeper.kube.objects import GVK
from watchkeeper.project.watches.content import RUNNABLE_KEYS, ContentFinder, chosen_key
from watchkeeper.project.watches.model import Webhook
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.selectors import read_selector_manifest

WebhookType = Literal["validating", "mutating", "conversion"]

_TYPES: dict[str, WebhookType] = {
    "validating": "validating",
    "mutating": "mutating",
    "conversion": "conversion",
}
_POLICIES: dict[str, Literal["Fail", "Ignore"]] = {"Fail": "Fail", "Ignore": "Ignore"}
_EFFECTS: dict[str, Literal["None", "NoneOnDryRun"]] = {"None": "None", "NoneOnDryRun": "NoneOnDryRun"}
_OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")
_ADMISSION_KEYS = ("operations", "failurePolicy", "namespaceSelector", "objectSelector", "matchConditions")
_KEYS = ("type", *RUNNABLE_KEYS, "path", "timeoutSeconds", "sideEffects", *_ADMISSION_KEYS)
_URL_PATH = re.compile(r"(/[\w.~-]+)+/?|/", re.ASCII)
_SERVICE_PATH = re.compile(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)*/?")


def default_path(webhook_type: WebhookType, gvk: GVK) -> str:
    if webhook_type == "conversion":
        return "/convert"
    verb = "mutate" if webhook_type == "mutating" else "validate"
    return f"/{verb}-{gvk.group.replace('.', '-')}-{gvk.version}-{gvk.kind.lower()}"


class WebhookReader:
    def __init__(self, finder: ContentFinder) -> None:
        self._finder = finder
        self._by_path: dict[str, Webhook] = {}
        self._converters: dict[tuple[str, str], Webhook] = {}

    def read(self, entry: Section, gvk: GVK) -> tuple[Webhook, ...]:
        webhooks = (self._read_one(section, gvk) for section in entry.sections("webhooks", _KEYS))
        return tuple(webhook for webhook in webhooks if webhook)

    def _read_one(self, section: Section, gvk: GVK) -> Webhook | None:
        section.required("type", "validating")
        webhook_type = section.choice("type", _TYPES, None)
        key = chosen_key(section, RUNNABLE_KEYS)
        if key is None:
            section.problems.error(
                section.line, "the webhook has nothing to run; add playbook, role or handler"
            )
            return None
        content = self._finder.runnable(section, key)
        if webhook_type is None:
            return None
        if webhook_type == "conversion":
            section.ignore(_ADMISSION_KEYS, "a conversion webhook is called for every object")
        webhook = Webhook(
            type=webhook_type,
            content=content,
            path=_path(section) or default_path(webhook_type, gvk),
            location=section.location,
            operations=_operations(section),
            failure_policy=section.choice("failurePolicy", _POLICIES, "Fail"),
            timeout_seconds=section.integer("timeoutSeconds", 1, 30) or Webhook.timeout_seconds,
            side_effects=section.choice("sideEffects", _EFFECTS, "None"),
            namespace_selector=read_selector_manifest(section, "namespaceSelector"),
            object_selector=read_selector_manifest(section, "objectSelector"),
            match_conditions=_conditions(section),
        )
        self._claim(section, webhook, gvk)
        return webhook

    def _claim(self, section: Section, webhook: Webhook, gvk: GVK) -> None:
        first = self._by_path.setdefault(webhook.path, webhook)
        if first is not webhook and not first.type == webhook.type == "conversion":
            section.error(
                "path", f"{webhook.path} is taken by {first.location}; give one of them another path"
            )
        if webhook.type == "conversion":
            first = self._converters.setdefault((gvk.group, gvk.kind), webhook)
            if first is not webhook:
                section.error(
                    "type", f"{gvk.kind} is converted by {first.location}; keep one for all versions"
                )


def _path(section: Section) -> str | None:
    given = section.text("path")
    if given is None:
        return None
    path = "/" + given.removeprefix("/")
    if not _URL_PATH.fullmatch(path):
        section.error("path", f"{quote(given)} is not a URL's path; write one such as /validate-pods")
    elif not _SERVICE_PATH.fullmatch(path):
        message = f"the API server won't call {quote(path)} through a Service; use a-z, 0-9, `-` and `.`"
        section.problems.warn(section.line_of("path"), message)
    return path


def _operations(section: Section) -> tuple[str, ...]:
    given = [operation.upper() for operation in section.texts("operations")]
    for operation in given:
        if operation not in (*_OPERATIONS, "*"):
            section.error(
                "operations", f"{quote(operation)} is not allowed; use {', '.join(_OPERATIONS)} or '*'"
            )
    return _OPERATIONS if "*" in given else tuple(dict.fromkeys(given)) or Webhook.operations


def _conditions(webhook: Section) -> tuple[dict[str, str], ...]:
    conditions: dict[str, str] = {}
    for section in webhook.sections("matchConditions", ("name", "expression")):
        name = section.required("name", "not-system")
        if name and name in conditions:
            section.error("name", f"{quote(name)} is used twice; give each condition its own name")
        conditions[name] = section.required("expression", "request.namespace != 'kube-system'")
    return tuple({"name": name, "expression": expression} for name, expression in conditions.items())
