"""`wait` and `test`: where a revision stands until it has proved healthy. It does no I/O.

The standing is a label on Helm's record. Helm writes it together with the revision, so no crash can lose it.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.backends.helm.release.revision import Revision
from watchkeeper.controller.annotations import RECONCILE_AT
from watchkeeper.controller.record.model import digest_of
from watchkeeper.kube.objects import Obj, annotations, labels

TRIAL_LABEL = "watchkeeper.dev/trial"
REASON = "watchkeeper.dev/rejected"  # This annotation says why a revision failed.

_LABEL = re.compile(r"v1-(pending|failed)-([0-9]{1,9})(?:-(\w+))?")


class Standing(StrEnum):
    PENDING = "pending"
    FAILED = "failed"
    OVER = "over"  # It passed, was never on trial, or failed for inputs that are no longer wanted.


class Trial(NamedTuple):
    standing: Standing = Standing.OVER
    fallback: int = 0  # The last revision that did not fail a trial, or 0 if there is none.
    terms: str = ""  # Those under which it failed.

    @classmethod
    def of(cls, revision: Revision) -> "Trial":
        found = _LABEL.fullmatch(labels(revision.secret).get(TRIAL_LABEL, ""))
        return cls(Standing(found[1]), int(found[2]), found[3] or "") if found else cls()

    @classmethod
    def after(cls, deployed: Revision | None) -> "Trial":
        """Return the trial of the next revision. One that never came up is nothing to go back to."""
        if deployed is None:
            return cls(Standing.PENDING)
        before = cls.of(deployed)
        return cls(Standing.PENDING, deployed.number if before.standing is Standing.OVER else before.fallback)

    @property
    def labels(self) -> dict[str, str]:
        return {TRIAL_LABEL: f"v1-{self.standing}-{self.fallback}-{self.terms}".removesuffix("-")}


def terms_of(options: HelmOptions, resource: Obj) -> str:
    """Digest what, besides the release's inputs, is reason to try a failed revision again."""
    request = annotations(resource).get(RECONCILE_AT, "")
    return digest_of([options.waits, options.wait_seconds, options.test, request])


def failed(revisions: Sequence[Revision]) -> list[Revision]:
    return [each for each in revisions if Trial.of(each).standing is Standing.FAILED]


def still_stands(revision: Revision, inputs: str, terms: str) -> bool:
    return revision.inputs == inputs and Trial.of(revision).terms == terms


def deployed_at(revision: Revision) -> float:
    """Return the Unix time of Helm's last write to the record, which came after the revision's hooks.

    The label `modifiedAt` won't do, since an upgrade copies it from the revision before.
    """
    writers = revision.secret["metadata"].get("managedFields") or ()
    times = [each["time"] for each in writers if each.get("time") and "f:data" in each.get("fieldsV1", {})]
    return datetime.fromisoformat(max([revision.created, *times])).timestamp()
