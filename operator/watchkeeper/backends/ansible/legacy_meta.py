"""Tells whether content was written for operator-sdk 0.x, whose `meta` became `ansible_operator_meta`."""

import re

from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.ansible.reachable import reachable_files
from watchkeeper.project.watches.model import Watch

_MENTION = re.compile(r"""(?<![\w./-])meta(\.(name|namespace)\b|\[\s*['"](name|namespace)['"]\s*\])""")


def wants_legacy_meta(watch: Watch, roles_flag: str | None = None) -> bool:
    if (chosen := AnsibleOptions.of(watch).legacy_meta) is not None:
        return chosen
    return any(
        _MENTION.search(text)
        for content in contents_of(watch)
        for _, text in reachable_files(content, roles_flag)
    )


def contents_of(watch: Watch) -> list[Role | Playbook]:
    """Return what the watch runs to reconcile and to finalize."""
    both = (watch.content, watch.finalizer and watch.finalizer.content)
    return [content for content in both if isinstance(content, Role | Playbook)]
