"""Start, use and stop the sandbox."""

import base64
import functools
import http.client
import json
import os
import secrets
import ssl
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import structlog

from watchkeeper.kube.blocking import BlockingConnection
from watchkeeper.kube.crds import without_service_conversion
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref
from watchkeeper.kube.transport import Request
from watchkeeper.kube.waiting import Poll, wait_until_served
from watchkeeper.project.pod_rules import PodRules, load_pod_rules
from watchkeeper.project.project import Project
from watchkeeper.sandbox import commands
from watchkeeper.sandbox.controllers import ControllerManager
from watchkeeper.sandbox.environment import SERVICES_FILE
from watchkeeper.sandbox.processes import CONNECTION_ERRORS, LOOPBACK, Workspace, end, free_ports
from watchkeeper.support import certificates
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.sandbox.node.node import SimulatedNode

log = structlog.get_logger("sandbox")

_START_SECONDS = 180
_START_ATTEMPTS = 3
_POLL_SECONDS = 0.1
_ETCD, _API_SERVER, _CONTROLLER_MANAGER = "etcd", "kube-apiserver", "kube-controller-manager"
_SCHEDULER, _NODE_CONTROLLERS = "kube-scheduler", "node-controller-manager"


class Sandbox:
    """A private etcd, kube-apiserver and kube-controller-manager. Pods run only in `simulated_node`.

    `tokens` holds a static token for `admin`, for `guest`, who has no rights, and for each of `users`, which
    maps names to groups. Without `workloads`, nothing acts on Deployments, StatefulSets and Jobs, so a status
    that a test gives one stays. `admission_plugins` are turned on besides the API server's default ones.
    """

    url: str
    kubeconfig: Path
    ca_file: Path

    def __init__(
        self,
        *,
        users: Mapping[str, Sequence[str]] | None = None,
        workloads: bool = True,
        admission_plugins: Sequence[str] = (),
    ) -> None:
        self._workloads = workloads
        self._admission_plugins = admission_plugins
        self._users = {"admin": ["system:masters"], "guest": [], **(users or {})}
        self.tokens = {name: secrets.token_urlsafe() for name in self._users}
        self._authority = certificates.create_authority("watchkeeper-sandbox")
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self._controllers: ControllerManager | None = None

    def __enter__(self) -> Self:
        attempts_left = _START_ATTEMPTS
        while True:
            attempts_left -= 1
            self._stack = ExitStack()
            self._workspace = self._stack.enter_context(closing(Workspace()))
            try:
                self._start()
            except BaseException as error:
                self.__exit__()
                # Someone may take a free port between our choosing it and the server's listening on it.
                if not attempts_left or "address already in use" not in str(error):
                    raise
            else:
                return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def pids(self) -> dict[str, int]:
        controllers = {_CONTROLLER_MANAGER: self._controllers.process} if self._controllers else {}
        return {name: process.pid for name, process in (self._servers | controllers).items()}

    def install_project(self, project: Path) -> list[Obj]:
        """Install what is in tests/crds/ and then the project's CRDs. Return those once they are served."""
        found = Project(project)
        return self.install(found.prerequisites(), found.crds())

    def install(
        self, prerequisites: Sequence[Obj], crds: Sequence[Obj], namespaces: Sequence[str] = ()
    ) -> list[Obj]:
        """Install the prerequisites' CRDs, the project's, and then the other objects in each namespace."""
        self.install_crds(obj for obj in prerequisites if GVK.of(obj) == CRD)
        installed = self.install_crds(crds)
        others = [obj for obj in prerequisites if GVK.of(obj) != CRD]
        for obj in sorted(others, key=lambda obj: GVK.of(obj) != NAMESPACE):
            for namespace in ("default", *namespaces):
                self.apply(obj, namespace)
        return installed

    @contextmanager
    def simulated_node(
        self, project: Path | None = None, *, say: Callable[[str], None] | None = None
    ) -> Iterator["SimulatedNode"]:
        """Let pods run, in every namespace, until the block ends. They are removed then.

        They follow the rules in the `project` folder's tests/pods.yaml. `say` is told once of each thing that
        is skipped or not answered; by default those are logged.
        """
        from watchkeeper.sandbox.node.node import SimulatedNode  # Most sandboxes never have one.

        if _SCHEDULER in self._servers:
            raise UserError(
                "this sandbox has its simulated node already; give that one more rules with add_rules"
            )
        rules = load_pod_rules(Path(project)) if project else PodRules()
        node = SimulatedNode(self._admin, functools.cache(say or log.warning))
        self._write(commands.SCHEDULER_FILE, json.dumps(commands.SCHEDULER).encode())
        programs = {
            _NODE_CONTROLLERS: commands.node_controllers(workloads=not self._workloads),
            _SCHEDULER: commands.scheduler(),
        }
        with ExitStack() as stack:
            stack.callback(lambda: self._admin.run(node.stop()))
            for name, command in programs.items():
                self._servers[name] = self._spawn(name, command)
                stack.callback(lambda name: end(self._servers.pop(name), grace_seconds=0), name)
            self._admin.run(node.start(self._mutual_tls(ssl.Purpose.CLIENT_AUTH)))
            self._wait(lambda: self._admin.run(node.has_controllers()), *programs)
            node.use(rules)
            stack.callback(self._write(SERVICES_FILE, node.services_url.encode()).unlink, missing_ok=True)
            yield node

    def install_crds(self, crds: Iterable[Obj]) -> list[Obj]:
        installed = [self.apply(self._installable(crd), "") for crd in crds]
        self._admin.run(wait_until_served(self._admin.client, installed, _START_SECONDS))
        return installed

    def _installable(self, crd: Obj) -> Obj:
        """An operator that is running keeps its conversion webhook when the CRD is installed again."""
        crd = without_service_conversion(crd)
        if not isinstance(crd["spec"], dict) or "conversion" not in crd["spec"]:
            return crd
        from watchkeeper.manager.registrar import keeping_conversion  # It is large, and seldom needed.

        return keeping_conversion(crd, self._admin.run(self._admin.client.find(Ref.of(crd))))

    def apply_samples(self, project: Path, namespace: str = "default") -> list[Obj]:
        """Apply a project's sample resources, all in one namespace, and return them."""
        self.ensure_namespace(namespace)
        return [self.apply(sample, namespace) for sample in Project(project).samples()]

    def service_account_token(self, namespace: str, name: str) -> str:
        """Return a new token for a service account, which is created if it is missing."""
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, namespace)
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        asking = self._admin.client.call("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
        return str(self._admin.run(asking)["status"]["token"])

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        return self.write_kubeconfig({"token": self.service_account_token(namespace, name)}, namespace)

    def user_kubeconfig(self, name: str, groups: Sequence[str] = (), namespace: str = "default") -> Path:
        """Return a kubeconfig with a client certificate for any user."""
        pair = certificates.issue(self._authority, name, groups=groups)
        user = {"client-certificate-data": _base64(pair.certificate), "client-key-data": _base64(pair.key)}
        return self.write_kubeconfig(user, namespace)

    def write_kubeconfig(self, user: Obj, namespace: str = "default") -> Path:
        """Write a kubeconfig for this cluster, given its `user` section."""
        cluster = {"server": self.url, "certificate-authority-data": _base64(self._authority.certificate)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        return self._write(f"kubeconfig-{secrets.token_hex(4)}", json.dumps(config, indent=2).encode())

    def stop_api_server(self) -> None:
        end(self._servers[_API_SERVER], grace_seconds=0)

    def start_api_server(self) -> None:
        command = commands.api_server(self._port, self._etcd_port, self._admission_plugins)
        self._run(_API_SERVER, command, self._api_server_is_ready)
        if self._controllers:
            self._admin.run(self._controllers.restart_soon())  # It would back off for up to a minute.

    def restart_api_server(self) -> None:
        """Break every connection. Watches from a version before the last write then get 410 Gone."""
        self.stop_api_server()
        self.start_api_server()

    def stop_etcd(self) -> None:
        end(self._servers[_ETCD], grace_seconds=1)

    def start_etcd(self) -> None:
        self._run(_ETCD, commands.etcd(self._etcd_port, self._peer_port), self._etcd_revision)
        if _API_SERVER in self._servers and self._servers[_API_SERVER].poll() is None:
            self._wait(self._api_server_is_ready, _API_SERVER)

    def restart_etcd(self) -> None:
        self.stop_etcd()
        self.start_etcd()

    def compact_etcd(self) -> None:
        """Drop all history. The API server's watch cache keeps its own until the server is restarted."""
        self._call_etcd("/v3/kv/compaction", {"revision": self._etcd_revision(), "physical": True})

    def _start(self) -> None:
        self._servers.clear()
        self._controllers = None
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://{LOOPBACK}:{self._port}"
        self._write_credentials()
        # The server is down at first, and whenever a test stops it. That is no outage to report.
        self._admin = BlockingConnection(self.kubeconfig, "watchkeeper-sandbox", monitored=False)
        self._stack.callback(self._admin.close)
        self._write(commands.EGRESS_FILE, json.dumps(commands.EGRESS).encode())
        self._spawn("egress", commands.egress_proxy())
        self.start_etcd()
        self.start_api_server()
        command = commands.controller_manager(workloads=self._workloads)
        self._controllers = ControllerManager(lambda: self._spawn(_CONTROLLER_MANAGER, command))
        self._admin.spawn(self._controllers.watch_crds(self._admin.connection), "watch the sandbox's CRDs")

    def _write_credentials(self) -> None:
        self.ca_file = self._write("ca.crt", self._authority.certificate)
        for name, hosts in (("server", [LOOPBACK, "localhost"]), ("accounts", [])):
            pair = certificates.issue(self._authority, name, hosts=hosts)
            self._write(f"{name}.crt", pair.certificate)
            self._write(f"{name}.key", pair.key)
        lines = [
            f"{self.tokens[name]},{name},{name}" + (f',"{",".join(groups)}"' if groups else "")
            for name, groups in self._users.items()
        ]
        self._write("tokens.csv", "\n".join(lines).encode())
        admin = self.write_kubeconfig({"token": self.tokens["admin"]})
        self.kubeconfig = admin.rename(admin.with_name("kubeconfig"))

    def _write(self, name: str, content: bytes) -> Path:
        path = self._workspace.folder / name
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path

    def _spawn(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        # etcd reads ETCD_* as flags, and a proxy of the user's can't reach this machine's loopback.
        env = {"PATH": os.environ.get("PATH", os.defpath), "GOGC": "200"}
        return self._workspace.spawn(name, command, env=env)

    def _run(self, name: str, command: list[str], is_ready: Callable[[], object]) -> None:
        self._servers[name] = self._spawn(name, command)
        self._wait(is_ready, name)

    def _wait(self, is_ready: Callable[[], object], *servers: str) -> None:
        poll = Poll(_START_SECONDS, _POLL_SECONDS)
        while not (stopped := [name for name in servers if self._servers[name].poll() is not None]):
            with suppress(UserError, KubeError, *CONNECTION_ERRORS):
                if is_ready():
                    return
            if not poll.again_blocking():
                break
        server, fault = (stopped[0], "stopped") if stopped else (servers[0], "did not become ready")
        last_lines = "\n".join(self._workspace.log(server).splitlines()[-15:])
        raise UserError(f"the sandbox's {server} {fault}. Its log ends with:\n{last_lines}")

    def _api_server_is_ready(self) -> bool:
        is_ready = self._admin.run(self._admin.connection.send(Request("GET", "/readyz"))).ok
        return is_ready and bool(self._admin.run(self._admin.client.find(Ref(NAMESPACE, "", "default"))))

    def _etcd_revision(self) -> str:
        return str(self._call_etcd("/v3/kv/range", {"key": _base64(b"/")})["header"]["revision"])

    def _mutual_tls(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        tls = ssl.create_default_context(purpose, cafile=self.ca_file)
        tls.verify_mode = ssl.CERT_REQUIRED  # Other users of this machine can reach loopback too.
        tls.load_cert_chain(self._workspace.folder / "server.crt", self._workspace.folder / "server.key")
        return tls

    def _call_etcd(self, path: str, body: Obj) -> Obj:
        tls = self._mutual_tls(ssl.Purpose.SERVER_AUTH)
        with closing(http.client.HTTPSConnection(LOOPBACK, self._etcd_port, timeout=20, context=tls)) as etcd:
            etcd.request("POST", path, json.dumps(body))
            response = etcd.getresponse()
            if response.status != 200:
                raise UserError(f"etcd refused {path}: {response.read().decode()}")
            answer: Obj = json.load(response)
            return answer

    def apply(self, obj: Obj, namespace: str) -> Obj:
        """Create or update an object by server-side apply, in `namespace` unless it names its own."""
        gvk, body = GVK.of(obj), json.loads(json.dumps(obj))  # A key that is a number becomes text.
        body["metadata"]["namespace"] = body["metadata"].get("namespace") or namespace
        failure = f"cannot apply {gvk.kind} {obj['metadata']['name']}"
        self._admin.client.discovery.forget(gvk)  # Its CRD may have been replaced.
        try:
            return self._admin.run(self._admin.client.apply(body))
        except UnknownKind:
            raise UserError(
                f"{failure}: the cluster does not serve {gvk}; is its CRD in the project?"
            ) from None
        except ApiError as error:
            raise UserError(f"{failure}: {error}") from error

    def ensure_namespace(self, name: str) -> None:
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, "")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
