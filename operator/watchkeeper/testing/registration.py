"""Registers the webhooks of an operator's process from outside it, as a deployment and its Service do.

So they outlast a kill with the same port and certificate, and the operator needs no permission for them.
"""

import secrets
import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from watchkeeper.kube.blocking import BlockingConnection
from watchkeeper.kube.errors import KubeError
from watchkeeper.manager.registrar import LocalRegistrar
from watchkeeper.manager.settings import Settings
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.processes import LOOPBACK, free_ports
from watchkeeper.support.errors import UserError

_IN_SANDBOX: WeakKeyDictionary[Sandbox, list["Registration"]] = WeakKeyDictionary()


def divide(offers: Sequence[tuple[bool, Collection[Hashable]]]) -> list[set[Hashable]]:
    """Given whether each operator runs and the duties that it offers, return those that each one gets.

    A duty goes to the first that runs. If none does, it goes to the first, and its calls fail.
    """
    shares: list[set[Hashable]] = [set() for _ in offers]
    taken: set[Hashable] = set()
    for index in sorted(range(len(offers)), key=lambda index: not offers[index][0]):
        shares[index] = set(offers[index][1]) - taken
        taken |= shares[index]
    return shares


class Registration:
    """One operator's webhooks. Each method returns once the API server acts on the change."""

    def __init__(self, sandbox: Sandbox, watches_file: Path, env: Mapping[str, str], folder: Path) -> None:
        """`env` has the operator's own variables. The certificate is written to `folder`."""
        self._watches_file = watches_file
        self._env = env
        self._namespaces = tuple(sorted({each.strip() for each in env["WATCH_NAMESPACE"].split(",")} - {""}))
        self._is_running = False
        self._watches: Sequence[Watch] = ()
        self._held: set[Hashable] | None = set()  # None if what the cluster has is not known.
        self._problems: list[str] = []
        self._admin = BlockingConnection(sandbox.kubeconfig, "watchkeeper-testing", monitored=False)
        self._registrar = LocalRegistrar(
            self._admin.client,
            Settings(watches_file),
            in_sandbox=True,
            namespaces=self._namespaces,
            instance=secrets.token_hex(3),
            say=self._problems.append,
        )
        pair, [self._port] = self._registrar.issue_certificate(), free_ports(1)
        folder.mkdir()
        (folder / "tls.crt").write_bytes(pair.certificate)
        (folder / "tls.key").write_bytes(pair.key)
        self.flags = [f"--webhook-host={LOOPBACK}", f"--webhook-port={self._port}"]
        self.flags.append(f"--webhook-cert-path={folder}")
        self._peers = _IN_SANDBOX.setdefault(sandbox, [])
        self._peers.append(self)

    def renew(self) -> list[str]:
        """Register what watches.yaml has now, for an operator that is about to start. Return what wasn't."""
        self._problems.clear()
        self._watches, self._held = self._read(), None
        self.set_running(False)
        return list(self._problems)

    def set_running(self, is_running: bool) -> None:
        self._is_running = is_running
        shares = divide([(peer._is_running, peer._duties()) for peer in self._peers])
        # Who gains goes first, so that no request gets by unseen.
        for peer, share in sorted(
            zip(self._peers, shares, strict=True), key=lambda pair: pair[0]._loses(pair[1])
        ):
            peer._hold(share)

    def withdraw(self) -> None:
        """Take the webhooks away until the next `renew`."""
        self._watches = ()
        try:
            self.set_running(False)
        except UserError as error:
            # A test may end with the API server stopped, and clean-up must go on.
            warnings.warn(str(error), stacklevel=2)

    def close(self) -> None:
        try:
            self.withdraw()
        finally:
            self._peers.remove(self)
            self._admin.close()

    def _read(self) -> Sequence[Watch]:
        roles, collections = self._env.get("ANSIBLE_ROLES_PATH"), self._env.get("ANSIBLE_COLLECTIONS_PATH")
        try:
            return Project.beside(
                self._watches_file, roles_path=roles, collections_path=collections
            ).watches()
        except UserError as error:
            self._problems.append(
                f"No webhook is registered, since the test can't read watches.yaml: {error}"
            )
            return ()

    def _duty(self, watch: Watch, webhook: Webhook) -> Hashable:
        """A kind has one conversion, and of a project's replicas only one is asked about a request."""
        if webhook.type == "conversion":
            return watch.gvk.group, watch.gvk.kind
        return self._watches_file.resolve(), self._namespaces

    def _duties(self) -> set[Hashable]:
        return {self._duty(watch, webhook) for watch in self._watches for webhook in watch.webhooks}

    def _loses(self, share: set[Hashable]) -> bool:
        return bool((self._held or set()) - share)

    def _hold(self, share: set[Hashable]) -> None:
        if share == self._held:
            return
        watches = [
            replace(
                watch, webhooks=tuple(each for each in watch.webhooks if self._duty(watch, each) in share)
            )
            for watch in self._watches
        ]
        self._held = None
        try:
            self._admin.run(self._registrar.put_in_force(watches, self._port))
        except (KubeError, UserError) as error:
            raise UserError(
                f"cannot update the webhooks of {self._watches_file} in the sandbox: {error}"
            ) from error
        self._held = share
