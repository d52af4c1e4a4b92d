"""A suite on a cluster that the user named. What the tests did not make is never run, changed or deleted."""

import json
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

from watchkeeper.kube.client import Client
from watchkeeper.kube.crds import without_service_conversion
from watchkeeper.kube.credentials.kubeconfig import find_context, kubeconfig_paths
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref, with_metadata
from watchkeeper.kube.transport import Request, Response
from watchkeeper.kube.waiting import Poll, wait_until_served
from watchkeeper.manager.registrar import LocalRegistrar
from watchkeeper.manager.settings import Settings
from watchkeeper.project.pod_rules import PodRules
from watchkeeper.proxy.ledger import Sighting
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import parse_target
from watchkeeper.sandbox.environment import confined
from watchkeeper.sandbox.node.server import Exec
from watchkeeper.support.errors import UserError
from watchkeeper.support.scratch import ScratchFolder
from watchkeeper.tools.scenarios.failures import Failure
from watchkeeper.tools.scenarios.suite import Suite
from watchkeeper.tools.scenarios.testbeds.belongings import Belongings
from watchkeeper.tools.scenarios.testbeds.testbed import Say, Testbed

RUN_LABEL = "watchkeeper.dev/test-run"

_ACCOUNT_SECONDS = 30.0


class NamedCluster(Testbed):
    def __init__(self, suite: Suite, say: Say, kubeconfig: Path, timeout: float) -> None:
        self._label = {RUN_LABEL: secrets.token_hex(3)}
        super().__init__(suite.with_suffix(self._label[RUN_LABEL]), say)
        self.admin, self.credentials = kubeconfig, CredentialSource(kubeconfig)
        self._timeout = timeout
        self._ours = Belongings()
        self._execs: list[Exec] = []

    @asynccontextmanager
    async def set_up(self, client: Client) -> AsyncIterator[None]:
        try:
            try:
                await self._install_crds(client)
                for name in self.suite.namespaces:
                    await self._make_namespace(client, name)
            except KubeError as error:
                raise UserError(f"cannot prepare the cluster for the tests: {error}") from error
            yield
        finally:
            for remark in await self._ours.remove(client, self.suite.kinds, self._timeout):
                self.say(remark)

    def registrar(self, client: Client, settings: Settings) -> LocalRegistrar:
        return LocalRegistrar(client, settings, in_sandbox=False, namespace_labels=self._label, say=self.say)

    async def begin_case(self, pods: PodRules | None) -> None:
        self._execs.clear()
        if (pods and pods.rules) or self.suite.pod_rules.rules:
            self.say("Rules for pods are ignored, since this cluster's pods are real.")

    def execs(self) -> Sequence[Exec]:
        return self._execs

    def holds(self, ref: Ref) -> bool:
        return self._ours.has_place(ref)

    def may_change(self, obj: Obj) -> bool:
        return self._ours.has(obj)

    async def write(self, client: Client, obj: Obj) -> Obj:
        gvk, meta = GVK.of(obj), obj["metadata"]
        if (await client.discovery.resource(gvk)).namespaced:
            if meta["namespace"] not in self._ours.namespaces:
                raise Failure(
                    f"The tests did not make the namespace {meta['namespace']}, so they don't write in it"
                )
            return await super().write(client, obj)
        if not meta.get("name") or (found := await client.find(Ref(gvk, "", meta["name"]))) is None:
            return await self._create(client, obj)
        if not self._ours.has(found):
            raise Failure(
                f"The cluster has its own {Ref.of(found)}, which the tests leave alone; use another name"
            )
        return await super().write(client, obj)

    def observe(self, session: Session) -> None:
        gate, seen = session.gate, list[Request]()

        def note_creation(sighting: Sighting) -> None:
            if sighting.created and sighting.obj:
                self._ours.add(sighting.obj)

        def note_exec(request: Request) -> Response | None:
            target = parse_target(request) if "Upgrade" in request.headers else None
            if target and target.subresource == "exec" and not any(request is each for each in seen):
                seen.append(request)  # A tunnel passes the gate again for all that it carries.
                argv = tuple(text for key, text in parse_qsl(request.query, True) if key == "command")
                self._execs.append(
                    Exec(target.namespace, target.name, request.params.get("container", ""), argv)
                )
            return gate(request)

        session.ledger.listeners.append(note_creation)
        session.gate = note_exec

    async def _create(self, client: Client, obj: Obj) -> Obj:
        """Unlike an apply, this can't take over what someone else makes at the same moment."""
        labels = obj["metadata"].get("labels", {}) | (self._label if GVK.of(obj) in (NAMESPACE, CRD) else {})
        with self._ours.making(Ref(GVK.of(obj), "", obj["metadata"].get("name", ""))):
            self._ours.add(created := await client.create(with_metadata(obj, labels=labels)))
        return created

    async def _install_crds(self, client: Client) -> None:
        stand_ins = [obj for obj in self.suite.prerequisites if GVK.of(obj) == CRD]
        crds = {crd["metadata"]["name"]: crd for crd in (*stand_ins, *self.suite.crds)}
        present = []
        for name, crd in crds.items():
            body = json.loads(json.dumps(without_service_conversion(crd)))  # A numeric key becomes text.
            present.append(await client.find(Ref.of(crd)) or await self._create(client, body))
            is_others = not self._ours.has(present[-1])
            if is_others and crd in self.suite.crds and _schemas(present[-1]) != _schemas(body):
                self.say(f"The cluster's CRD {name} differs from the project's, and is used as it is.")
        await wait_until_served(client, present)

    async def _make_namespace(self, client: Client, name: str) -> None:
        try:
            await self._create(
                client, {"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": name}}
            )
        except ApiError as error:
            if error.status == 409:  # It is someone else's, so a step that writes there will fail.
                return
            raise
        poll = Poll(_ACCOUNT_SECONDS)  # No Pod is admitted until the account exists.
        while not await client.find(Ref(BY_NAME["ServiceAccount"], name, "default")) and await poll.again():
            pass


@contextmanager
def on_named_cluster(suite: Suite, say: Say, source: CredentialSource, timeout: float) -> Iterator[Testbed]:
    """Content that looks for a cluster by itself finds the named context too, and not the current one."""
    credentials = source.load()
    context = find_context(kubeconfig_paths(source.kubeconfig), credentials.context)
    assert context is not None
    say(f"Cluster: {credentials.route} (context {context.name}).")
    with ScratchFolder() as folder:
        (kubeconfig := folder / "kubeconfig").write_text(json.dumps(context.as_kubeconfig()))
        with confined(kubeconfig):
            yield NamedCluster(suite, say, kubeconfig, timeout)


def _schemas(crd: Obj) -> Obj:
    return {version["name"]: version.get("schema") for version in crd["spec"]["versions"]}
