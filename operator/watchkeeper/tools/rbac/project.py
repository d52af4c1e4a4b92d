"""What a project's operator needs whatever its runs do, and putting the rest into its role files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchkeeper.kube.kinds import Kinds
from watchkeeper.project import role_files
from watchkeeper.project.project import Project
from watchkeeper.project.rules import Permissions, missing_rules, runtime_permissions
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.rbac.roles import Rules
from watchkeeper.tools.scaffold.webhook_files import sync_webhooks


def runtime_needs(folder: Path, watches: Sequence[Watch], kinds: Kinds) -> Permissions:
    needed = runtime_permissions(watches, kinds)
    if any(watch.webhooks for watch in watches):
        with suppress(UserError):  # A project whose manifests we can't keep has certificates of its own.
            needed += sync_webhooks(Project.scaffolded(folder), watches, None)  # Nothing is saved.
    return needed


def write_roles(folder: Path, seen: Permissions, generated: Permissions) -> tuple[list[str], Rules]:
    """Replace the marked rules. Return the files that changed, and the rules that went.

    `generated` is what `operator generate manifests` keeps between its marks.
    """
    with Project.scaffolded(folder).changing() as project:
        beyond = Permissions(
            watched=missing_rules(seen.watched, generated.watched + generated.cluster),
            cluster=missing_rules(seen.cluster, generated.cluster),
        )
        role_files.replace_marked(project, beyond, generated)
    return list(project.files.changed), role_files.removed_rules(project)
