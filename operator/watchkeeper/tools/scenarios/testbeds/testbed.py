"""The cluster that a suite runs on."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from watchkeeper.controller.queue.scheduler import Authority
from watchkeeper.kube.client import Client
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.manager.registrar import LocalRegistrar
from watchkeeper.manager.settings import Settings
from watchkeeper.project.pod_rules import PodRules
from watchkeeper.proxy.session import Session
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.node.node import SimulatedNode
from watchkeeper.sandbox.node.server import Exec
from watchkeeper.tools.local.sandbox import Login, prepared
from watchkeeper.tools.scenarios.suite import Suite

Say = Callable[[str], None]


class Testbed(Authority):
    """It is also the operator's Authority, which says which resources may run."""

    admin: Path  # The kubeconfig of the steps.
    credentials: CredentialSource  # The operator's.
    has_pods = True
    is_sandbox = False

    def __init__(self, suite: Suite, say: Say) -> None:
        self.suite = suite
        self.say = say

    def set_up(self, client: Client) -> AbstractAsyncContextManager[None]:
        """Add what the cluster lacks of the suite's CRDs and namespaces, while the operator runs."""
        return nullcontext()

    @abstractmethod
    def registrar(self, client: Client, settings: Settings) -> LocalRegistrar: ...

    @abstractmethod
    async def begin_case(self, pods: PodRules | None) -> None: ...

    @abstractmethod
    def execs(self) -> Sequence[Exec]:
        """Return the commands that were sent to pods during the current case."""

    def holds(self, ref: Ref) -> bool:
        return True

    def may_change(self, obj: Obj) -> bool:
        return True

    async def write(self, client: Client, obj: Obj) -> Obj:
        return await (client.apply(obj) if obj["metadata"].get("name") else client.create(obj))

    def observe(self, session: Session) -> None:
        """It is given each of the operator's sessions as it opens."""


class SandboxTestbed(Testbed):
    is_sandbox = True

    def __init__(
        self, suite: Suite, say: Say, sandbox: Sandbox, credentials: CredentialSource, node_stack: ExitStack
    ) -> None:
        super().__init__(suite, say)
        self.admin, self.credentials = sandbox.kubeconfig, credentials
        self._sandbox = sandbox
        self._node: SimulatedNode | None = None
        self._node_stack = node_stack
        self._earlier_execs = 0

    def registrar(self, client: Client, settings: Settings) -> LocalRegistrar:
        return LocalRegistrar(client, settings, in_sandbox=True)

    async def begin_case(self, pods: PodRules | None) -> None:
        """Without a node nothing acts on workloads, so that a scenario can set their status."""
        self.has_pods = pods is not None
        if pods is None:
            self._node = None
            await asyncio.to_thread(self._node_stack.close)
            return
        if self._node is None:
            starting = self._sandbox.simulated_node(say=self.say)
            self._node = await asyncio.to_thread(self._node_stack.enter_context, starting)
        self._node.use(pods + self.suite.pod_rules)
        self._earlier_execs = len(self._node.execs)

    def execs(self) -> Sequence[Exec]:
        return self._node.execs[self._earlier_execs :] if self._node else ()


@contextmanager
def on_sandbox(
    suite: Suite, say: Say, *, login: Login | None = None, admission_plugins: Sequence[str] = ()
) -> Iterator[Testbed]:
    """Without a `login`, the operator is an administrator."""
    sandbox = Sandbox(workloads=False, admission_plugins=admission_plugins)
    with (
        prepared(sandbox, suite.prerequisites, suite.crds, suite.namespaces, login) as credentials,
        ExitStack() as node_stack,
    ):
        yield SandboxTestbed(suite, say, sandbox, credentials, node_stack)
