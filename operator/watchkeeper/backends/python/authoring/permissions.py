"""The rules that handlers declare."""

from collections.abc import Iterable

from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.program import load_program
from watchkeeper.kube.kinds import Kinds
from watchkeeper.project.rules import MANAGE, READ, Permissions
from watchkeeper.project.watches.model import Watch


def permissions_of(watches: Iterable[Watch], kinds: Kinds) -> Permissions:
    """Entries with no handler are skipped. Raises UserError."""
    needed = Permissions()
    for watch in watches:
        if not isinstance(watch.content, Handler):
            continue
        program = load_program(watch)
        declared = program.declarations
        for gvk in declared.manages:
            needed.allow(kinds[gvk], MANAGE)
        for gvk in (*declared.reads, *declared.child_status, *(gvk for gvk, _ in declared.mappers)):
            needed.allow(kinds[gvk], READ)
        if not watch.manage_status:  # The handler may still set a status of its own.
            needed.allow(kinds[watch.gvk], ("get", "update", "patch"), "status")
        needed.watched += declared.rules
        needed.cluster += declared.cluster_rules
    return needed
