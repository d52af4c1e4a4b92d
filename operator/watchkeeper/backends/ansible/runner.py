"""Runs one role or playbook against one proxy session. Reconciles and webhooks share it."""

import functools
import secrets
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import orjson

from watchkeeper.backends.ansible import direct_calls, search_paths
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.engine import CUT_MARK, Engine, Event, Launch
from watchkeeper.backends.ansible.engine.server.temp_folder import explain
from watchkeeper.backends.ansible.output.report import Report, Reporter
from watchkeeper.backends.provider import Environment
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.support.logs import Mask

_CUT_MARGIN = 16_000  # In characters, this is more than a private key with its chain of certificates.
_KUBECONFIG_VARIABLES = ("K8S_AUTH_KUBECONFIG", "KUBECONFIG")


class AnsibleRunner:
    def __init__(self, engine: Engine, environment: Environment) -> None:
        self._engine = engine
        self._proxy = environment.proxy
        self._workspace = environment.workspace
        self._args = _split_args(environment.settings.ansible_args)
        self._namespace_variables = environment.settings.namespace_variables
        self._roles_path = functools.cache(
            functools.partial(search_paths.roles_path, flag=environment.settings.ansible_roles_path)
        )
        self.env: dict[str, str] = {}  # These variables are added to every run's environment.
        self.nice = 0  # The niceness of a run that is given none.

    async def run(
        self,
        content: Role | Playbook,
        session: Session,
        unsafe_vars: Mapping[str, Any],
        *,
        extravars: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        folder: Path | None = None,
        inventory_name: str = "",
        gather_facts: bool = False,
        verbosity: int = 0,
        nice: int | None = None,
        urgent: bool = False,
        plan: bool = False,
        on_event: Callable[[Event], None] | None = None,
    ) -> Report:
        """Raises UserError if the run cannot start. When cancelled, it ends every process of the run.

        `folder` is Ansible's working directory, by default a new one that goes with the run. `gather_facts`
        is for roles; a playbook decides for itself. `Launch` describes the rest.
        """
        reporter = Reporter()

        def take(event: Event) -> None:
            _mask_at_cuts(event, session.ledger.mask)
            reporter.take(event)
            if on_event:
                on_event(event)

        if session.owner and (namespace := session.owner.ref.namespace):
            env = dict.fromkeys(self._namespace_variables, namespace) | dict(env or {})
        name = secrets.token_hex(8)
        kubeconfig = self._workspace / f"kubeconfig-{name}"
        with ExitStack() as cleanup:
            if folder is None:
                folder = self._workspace / f"project-{name}"
                cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            playbook = content.path if isinstance(content, Playbook) else folder / "role.yml"
            try:
                self._workspace.mkdir(mode=0o700, exist_ok=True)  # A temp cleaner may have removed it.
                folder.mkdir(parents=True, exist_ok=True)
                cleanup.callback(_remove, kubeconfig)
                self._proxy.write_kubeconfig(session, kubeconfig)
                login = direct_calls.login_in(kubeconfig)
                if isinstance(content, Role):
                    cleanup.callback(_remove, playbook)
                    playbook.write_bytes(orjson.dumps([play_for(content, gather_facts)]))
            except OSError as error:
                raise UserError(explain(error)) from error
            launch = Launch(
                playbook=playbook,
                folder=folder,
                unsafe_vars=unsafe_vars,
                extravars=extravars or {},
                env=dict.fromkeys(_KUBECONFIG_VARIABLES, str(kubeconfig)) | self.env | dict(env or {}),
                inventory_name=inventory_name,
                roles_path=self._roles_path(content),
                verbosity=verbosity,
                args=self._args,
                nice=self.nice if nice is None else nice,
                dry_run=plan,
                login=login,
                urgent=urgent,
            )
            on_call = functools.partial(direct_calls.answer, session)
            return reporter.finish(await self._engine.run(launch, take, on_call))


def _mask_at_cuts(event: Event, mask: Mask) -> None:
    """The engine may cut through a secret, whose parts no mask knows. So mask, and then widen the cut."""
    data = event.get("event_data") or {}
    for fields in (event, data, data.get("res") or {}):
        for name, text in fields.items():
            if isinstance(text, str) and CUT_MARK in text:
                head, _, tail = text.partition(CUT_MARK)
                fields[name] = mask(head)[:-_CUT_MARGIN] + CUT_MARK + mask(tail)[_CUT_MARGIN:]


def play_for(role: Role, gather_facts: bool) -> dict[str, Any]:
    roles = [{"name": role.collection_name or role.path.name}]
    return {"hosts": "localhost", "gather_facts": gather_facts, "roles": roles}


def _split_args(text: str) -> list[str]:
    if len(text) > 1 and text[0] == text[-1] == "'":  # No shell has removed these quotes from a pod's args.
        text = text[1:-1]
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UserError(f"cannot read --ansible-args ({error}); quote it as for a shell") from error


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
