"""Loads watches.yaml."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.kube.objects import GVK
from watchkeeper.project.watches.content import SearchPath
from watchkeeper.project.watches.document import ListNode, MapNode, Node, is_null, read_documents
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.problems import Problems
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import expand_keeping_unset
from watchkeeper.project.watches.webhooks import Webhook, check_apart


@dataclass(frozen=True)
class LoadedWatches:
    watches: tuple[Watch, ...]
    warnings: tuple[str, ...]


def load_watches(
    path: Path, *, roles_path: str | None = None, collections_path: str | None = None
) -> LoadedWatches:
    """Read and check the file, or raise one UserError that lists everything wrong with it.

    The two search paths replace ANSIBLE_ROLES_PATH and ANSIBLE_COLLECTIONS_PATH.
    """
    problems = Problems(path.name)
    documents = read_documents(path, problems)
    # The file itself is not resolved: mounted from a ConfigMap, it links into a folder that comes and goes.
    search = SearchPath(path.parent.resolve(), roles_path, collections_path)
    keys, watches, webhooks = Watch.names(), dict[GVK, Watch](), list[tuple[GVK, Webhook]]()
    for node in _entries(documents, problems):
        watch = Watch.read(Section(node, keys, problems, expand_keeping_unset), search)
        webhooks += [(watch.gvk, webhook) for webhook in watch.webhooks]
        first = watches.setdefault(watch.gvk, watch)
        if first is not watch and watch.gvk.kind:
            fix = "merge the two entries, with `reconcilers` if both should run"
            problems.error(node.line, f"{watch.gvk} is already watched at {first.location}; {fix}")
    check_apart(webhooks)
    problems.raise_errors()
    if not watches:
        problems.warn(1, "there are no entries; add one with `operator create api`")
    return LoadedWatches(tuple(watches.values()), problems.warnings)


def _entries(documents: list[Node], problems: Problems) -> Iterator[MapNode]:
    for document in documents:
        if isinstance(document, ListNode):
            for item in document.items:
                if isinstance(item, MapNode):
                    yield item
                elif not is_null(item):
                    problems.error(
                        item.line, "an entry must be `key: value` lines, such as `- kind: Memcached`"
                    )
        elif not is_null(document):
            problems.error(document.line, "the file must be a list of entries; start each one with `- `")
