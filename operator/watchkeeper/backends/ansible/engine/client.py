"""The engine as the operator sees it: servers that are started, shared and replaced as needed."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import structlog

from watchkeeper.kube.objects import without
from watchkeeper.support.errors import UserError

from .connection import OnCall, Server, ServerLost
from .launch import RUN_RESTARTED, EngineName, Event, Exit, Launch
from .wire import PLAN_SKIPPED, RESULT_EVENTS, Profile

log = structlog.get_logger("engine")

_ATTEMPTS = 3
_MAX_IDLE_SERVERS = 3
# Besides ANSIBLE_*, what Python or Ansible reads as it starts.
_READ_AT_START = ("ANSIBLE_", "_ANSIBLE_", "PYTHON", "LC_", "LANG", "LD_", "HOME", "TMPDIR", "TZ")
_SET_FOR_EACH_RUN = ("ANSIBLE_ROLES_PATH", "ANSIBLE_INVENTORY")
_KEEPS_DYING = "Ansible's server keeps dying; if the container is short of memory, raise its limit"


class Engine:
    """Its runs get our environment plus `env`.

    `collections` are searched before the paths that the user configured, and those before Python's own.
    """

    def __init__(self, name: EngineName, env: Mapping[str, str], collections: Sequence[Path]) -> None:
        environment = {"ANSIBLE_ALLOW_BROKEN_CONDITIONALS": "1", **os.environ, **env}
        self._profile = Profile(name, tuple(sorted(environment.items())), tuple(collections))
        self._servers: dict[Profile, Server] = {}  # The most recently used comes last.
        self._closing: set[asyncio.Task[None]] = set()
        self._warnings = {""}
        self._closed = False

    async def start(self) -> None:
        """Warm up ahead of the first run, which would otherwise do so."""
        self._closed = False
        try:
            self._warn_once(await self._server(self._profile).ready())
        except ServerLost:
            raise UserError(_KEEPS_DYING) from None

    async def close(self) -> None:
        """End every run and every process."""
        self._closed = True
        for profile in list(self._servers):
            self._retire(profile)
        await asyncio.gather(*self._closing)

    async def run(
        self, launch: Launch, on_event: Callable[[Event], None], on_call: OnCall | None = None
    ) -> Exit:
        """Run a playbook, passing on its events as they happen. Raises UserError if it cannot start.

        When cancelled, or if `on_event` raises, this ends the run and all its processes before it returns.
        `on_call` answers the calls that are made with `launch.login`.
        """
        profile = self._profile_for(launch)
        if launch.dry_run:
            on_event = _marking_plan_skips(on_event)
        for attempt in range(_ATTEMPTS):
            if self._closed:
                raise UserError("the run was ended because the operator is stopping")
            if attempt:
                log.warning("Ansible's server died; starting the run again on a new one")
                on_event({"event": RUN_RESTARTED, "stdout": "", "event_data": {}})
            server = self._server(profile)
            server.active_runs += 1
            try:
                self._warn_once(await server.ready())
                return await server.run(launch, on_event, on_call)
            except ServerLost:
                continue
            finally:
                server.active_runs -= 1
        raise UserError(_KEEPS_DYING)

    def _profile_for(self, launch: Launch) -> Profile:
        profile, env = self._profile, without(launch.env, *_SET_FOR_EACH_RUN)
        if settings := {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}:
            profile = replace(profile, env=tuple(sorted((dict(profile.env) | settings).items())))
        if profile.engine == "fast" and (beside := launch.playbook.parent / "collections").is_dir():
            profile = replace(profile, playbook_collections=beside.absolute())
        return profile

    def _server(self, profile: Profile) -> Server:
        if profile in self._servers and self._servers[profile].lost:
            self._retire(profile)
        server = self._servers.pop(profile, None) or Server(profile)
        idle = [other for other, each in self._servers.items() if not each.active_runs]
        for other in idle[:-_MAX_IDLE_SERVERS]:
            self._retire(other)
        self._servers[profile] = server
        return server

    def _retire(self, profile: Profile) -> None:
        closing = asyncio.create_task(self._servers.pop(profile).close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning(warning)


def _marking_plan_skips(on_event: Callable[[Event], None]) -> Callable[[Event], None]:
    skipped = False

    def mark(event: Event) -> None:
        nonlocal skipped
        if event["stdout"] == PLAN_SKIPPED:
            skipped = True
        elif skipped and event["event"] in RESULT_EVENTS:
            event["event_data"].setdefault("res", {})["plan_skipped"] = True
            skipped = False
        on_event(event)

    return mark
