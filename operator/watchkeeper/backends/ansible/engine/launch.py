"""What goes into a run and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

EngineName = Literal["fast", "stock"]

# One of ansible-runner's events: `event`, `uuid`, `counter`, `created`, `stdout` and, except on stray
# text, `event_data`. A task's result has `duration` in its data, and `engine_path`: "fast" or "slow".
Event = dict[str, Any]

# The kind of the event that voids those before it: the engine's server died and the playbook starts again.
RUN_RESTARTED = "run_restarted"

# Stands for the middle of a text in an event that was too long. See server/long_events.py.
CUT_MARK = "\n[The middle of this output is left out]\n"


class Login(NamedTuple):
    """What a kubeconfig gives a client: a URL, and the paths of three files."""

    server: str
    authority: str
    certificate: str
    key: str


class Call(NamedTuple):
    """An HTTP request that a run sends over its own socket."""

    method: str
    target: str  # The path and the query.
    headers: dict[str, str]
    body: str


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass(frozen=True, kw_only=True)
class Launch:
    playbook: Path
    # Ansible's working directory, which must exist. The engine keeps its own files elsewhere.
    folder: Path
    # Extra variables whose text, at any depth, is never evaluated.
    unsafe_vars: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # Extra variables whose text may hold Jinja. They replace unsafe ones of the same name.
    extravars: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # Added to the engine's. Each distinct set of ANSIBLE_* values here costs a server of its own.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Unless ANSIBLE_INVENTORY is set, the inventory is localhost with the operator's own Python, and this is
    # what its variable `inventory_file` says. No such file need exist.
    inventory_name: str = ""
    # Replaces the configured one, unless empty.
    roles_path: Sequence[Path] = ()
    verbosity: int = 0
    # More arguments for ansible-playbook.
    args: Sequence[str] = ()
    # Added to the run's niceness, so that runs with less go first.
    nice: int = 0
    # Never wait, and skip modules that are not known to be harmless: their tasks' result events, normally
    # `runner_on_skipped`, get `event_data.res.plan_skipped`.
    dry_run: bool = False
    # Calls that the Kubernetes client would make with this login may go to the engine's caller instead.
    login: Login | None = None
    # Somebody waits for each such run, so the server keeps a process ready for the next one.
    urgent: bool = False


class Ending(TypedDict):
    """How a task of watchkeeper.core's `wait` or `refuse` ended a run."""

    outcome: Literal["waiting", "refused", "failed"]  # It failed if its options were wrong.
    message: str | None  # It is not masked, and is None under `no_log`.
    after: float | None
    task: str  # The task's uuid.


class StepOutput(TypedDict):
    """The last value that `set_fact` gave `step_output`."""

    json: str  # It is whole and not masked, even under `no_log`.
    is_secret: bool  # The task has `no_log`.
    error: str | None  # Why the value was refused.


@dataclass(frozen=True)
class Exit:
    # ansible-playbook's exit code, or minus the signal that ended it.
    code: int
    # On failure, the error that Ansible printed outside any task, if any. Events carried it too.
    output: str = ""
    # The first work that the run left out with no failure among its events, as a sentence. It is not masked.
    omission: str | None = None
    # By a task's uuid: its last error about an undefined value in a template file, and that `file:line`.
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The uuids of the `meta` tasks that ended a play early, for one host or for all.
    play_ends: Sequence[str] = ()
    ending: Ending | None = None
    step_output: StepOutput | None = field(default=None, repr=False)
