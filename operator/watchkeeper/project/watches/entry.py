"""Reads one entry of watches.yaml."""

import re
from typing import Literal

from watchkeeper.kube.yaml.rules import BOOLEANS
from watchkeeper.project.watches.content import RUNNABLE_KEYS, ContentFinder, chosen_key
from watchkeeper.project.watches.document import MapNode, is_null
from watchkeeper.project.watches.model import Chart, Content, Finalizer, Handler, Trigger, Watch
from watchkeeper.project.watches.problems import Problems, quote
from watchkeeper.project.watches.section import GVK_KEYS, Section
from watchkeeper.project.watches.selectors import check_label, read_selector
from watchkeeper.project.watches.values import expand_dropping_unset, expand_keeping_unset, unexpanded
from watchkeeper.project.watches.webhooks import WebhookReader

_CONTENT_KEYS = (*RUNNABLE_KEYS, "chart")
_CONTROLLER_KEYS = (
    *("reconcilePeriod", "timeout", "maxConcurrentReconciles", "selector", "finalizer", "manageStatus"),
    *("runOnce", "prune", "ownOnApply", "blacklist", "triggers", "watchDependentResources"),
    *("watchClusterScopedResources", "watchAnnotationsChanges", "watchReadResources", "watchOwnWrites"),
)
_ANSIBLE_KEYS = ("snakeCaseParameters", "markUnsafe", "legacyMeta", "maxRunnerArtifacts")
_CHART_KEYS = ("overrideValues", "dryRunOption", "releaseName", "crds")
KEYS = (*GVK_KEYS, *_CONTENT_KEYS, *_CONTROLLER_KEYS, "vars", *_ANSIBLE_KEYS, *_CHART_KEYS, "webhooks")

_SNAKE_CASES: dict[str, Literal["all", "top-level", "legacy", "none"]] = {
    **{word: "all" if value else "none" for word, value in BOOLEANS.items()},
    "top-level": "top-level",
    "legacy": "legacy",
}
# Helm has three more words for a dry run, which upstream treats as `client`.
_DRY_RUNS: dict[str, Literal["client", "server"]] = {
    "server": "server",
    **dict.fromkeys(("client", "none", "true", "false"), "client"),
}
_CRD_POLICIES: dict[str, Literal["skip", "create", "update"]] = {
    "skip": "skip",
    "create": "create",
    "update": "update",
}
_FINALIZER_NAME = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


def read_entry(node: MapNode, problems: Problems, finder: ContentFinder, hooks: WebhookReader) -> Watch:
    is_chart = any(key.text.lower() == "chart" and not is_null(value) for key, value in node.pairs)
    entry = Section(node, KEYS, problems, unexpanded if is_chart else expand_keeping_unset)
    gvk = entry.gvk()
    content = _content(entry, finder)
    webhooks = hooks.read(entry, gvk)
    if content is None and entry.is_empty("webhooks"):
        problems.error(
            entry.line, "the entry has nothing to run; add role, playbook, chart, handler or webhooks"
        )
    else:
        _ignore_foreign_keys(entry, content, has_webhooks=bool(webhooks))
    dependents = entry.boolean("watchDependentResources", True)
    return Watch(
        gvk=gvk,
        content=content,
        location=entry.location,
        reconcile_period=entry.duration("reconcilePeriod"),
        timeout=entry.duration("timeout"),
        max_concurrent_reconciles=entry.integer("maxConcurrentReconciles", 1),
        selector=read_selector(entry, "selector"),
        finalizer=_finalizer(entry, content, finder),
        manage_status=entry.boolean("manageStatus", True),
        run_once=entry.boolean("runOnce", False),
        prune=entry.boolean("prune", False),
        own_on_apply=entry.boolean("ownOnApply", True),
        watch_dependent_resources=dependents,
        watch_cluster_scoped_resources=entry.boolean(
            "watchClusterScopedResources", isinstance(content, Chart | Handler)
        ),
        watch_annotations_changes=entry.boolean("watchAnnotationsChanges", False),
        watch_read_resources=entry.boolean("watchReadResources", dependents),
        watch_own_writes=entry.boolean("watchOwnWrites", False),
        blacklist=frozenset(section.gvk() for section in entry.sections("blacklist", GVK_KEYS)),
        triggers=_triggers(entry),
        webhooks=webhooks,
        vars=entry.data("vars"),
        snake_case=entry.choice(
            "snakeCaseParameters", _SNAKE_CASES, "all", shown="true, false, top-level or legacy"
        ),
        mark_unsafe=entry.boolean("markUnsafe", True),
        legacy_meta=entry.boolean("legacyMeta", None),
        max_runner_artifacts=entry.integer("maxRunnerArtifacts", 0) or Watch.max_runner_artifacts,
        override_values=entry.text_map("overrideValues", expand_dropping_unset),
        dry_run_option=entry.choice("dryRunOption", _DRY_RUNS, "client", shown="client or server"),
        release_name=entry.text("releaseName"),
        crds=entry.choice("crds", _CRD_POLICIES, "create"),
    )


def _content(entry: Section, finder: ContentFinder) -> Content | None:
    key = chosen_key(entry, _CONTENT_KEYS)
    if key is None:
        return None
    return finder.chart(entry) if key == "chart" else finder.runnable(entry, key)


def _ignore_foreign_keys(entry: Section, content: Content | None, *, has_webhooks: bool) -> None:
    if content is None:
        entry.ignore(_CONTROLLER_KEYS, "the entry has only webhooks")
    if isinstance(content, Chart):
        entry.ignore(["finalizer"], "a release is uninstalled with its resource, running the chart's hooks")
    else:
        entry.ignore(_CHART_KEYS, "it applies to charts")
    if isinstance(content, Chart | Handler) and not has_webhooks:
        entry.ignore(_ANSIBLE_KEYS, "it applies to roles and playbooks")
    if isinstance(content, Chart) and not has_webhooks:
        entry.ignore(["vars"], "a chart takes overrideValues")


def _finalizer(entry: Section, main: Content | None, finder: ContentFinder) -> Finalizer | None:
    section = entry.section("finalizer", ("name", *RUNNABLE_KEYS, "vars"))
    if section is None:
        return None
    name, variables = section.required("name", "example.com/finalizer"), section.data("vars")
    if name and not _FINALIZER_NAME.fullmatch(name):
        section.error("name", f"{quote(name)} is not a finalizer's name; write one like example.com/cleanup")
    key = chosen_key(section, RUNNABLE_KEYS)
    if key is None and not variables:
        entry.error(
            "finalizer", "has nothing to run; add playbook, role, handler, or vars for the main content"
        )
    if key and main and (key == "handler") != isinstance(main, Handler):
        section.error(
            key, "doesn't suit the entry; a handler is finalized by a handler, and Ansible by Ansible"
        )
    return Finalizer(name, finder.runnable(section, key) if key else None, variables)


def _triggers(entry: Section) -> tuple[Trigger, ...]:
    triggers = []
    for section in entry.sections("triggers", (*GVK_KEYS, "childStatus", "byName", "byLabel", "selector")):
        trigger = Trigger(
            gvk=section.gvk(),
            child_status=section.boolean("childStatus", False),
            by_name=section.boolean("byName", False),
            by_label=section.text("byLabel"),
            selector=read_selector(section, "selector"),
        )
        if trigger.child_status + trigger.by_name + bool(trigger.by_label) != 1:
            ways = "`childStatus: true`, `byName: true` or `byLabel: KEY`"
            section.problems.error(section.line, f"a trigger needs exactly one of {ways}")
        if trigger.by_label:
            check_label(section, "byLabel", trigger.by_label)
        triggers.append(trigger)
    return tuple(triggers)
