"""Hands one cluster from version to version by rolling sharded replicas, and notes what each handover did.

It looks only at what a user can see: objects, conditions, metrics, `operator explain` and the content's runs.
"""

import json
from contextlib import ExitStack
from dataclasses import dataclass

from helpers import FREE_FORM, Kind, write_project
from promises import content
from watchkeeper.testing import ApiError, Operator, condition, eventually
from webhook_helpers import Server

PATIENCE = 120
SLOTS = 512
PAUSED = "watchkeeper.dev/paused"
REPEATED = {type: Kind(type.title()) for type in content.ENTRIES}
ONCE = {type: Kind(f"Once{type}") for type in content.ENTRIES}
# This kind's status has room only for conditions, so whatever else is stored must go elsewhere.
STRICT = Kind("Strict")
STRICT_STATUS = {"type": "object", "properties": {"conditions": {"type": "array", "items": FREE_FORM}}}
KINDS = (*REPEATED.values(), *ONCE.values(), STRICT)
HOOKS = {
    "mutating": (REPEATED["handler"], content.MUTATING),
    "validating": (REPEATED["role"], content.VALIDATING),
}
EXPLAINED = [
    f"{kind.plural}.{kind.group}/{kind.kind.lower()}-{fate}-0"
    for kind, fate in ((REPEATED["role"], "trimmed"), (ONCE["chart"], "steady"), (STRICT, "trimmed"))
]


@dataclass
class Snapshot:
    objects: dict  # The UID and data of each ConfigMap and Secret, by name. Helm's revisions are among them.
    resources: dict  # By name.
    bundles: list  # The CA bundles of the webhook configurations.


@dataclass
class Handover:
    turn: int
    before: Snapshot  # When the previous version had done its work.
    after: Snapshot  # When this version had been through every resource, and nobody had asked for anything.
    resumed: Snapshot  # When it had also run and deleted the resources that were paused across the handover.
    journal: list  # Every run so far, up to the end of this turn.
    once_chart_runs: float  # By this version, up to `after`. A chart writes no journal.
    stamp: str  # What the mutating webhook set.
    refusal: str  # What the validating webhook said.


class Installation:
    """In each turn, a version takes over and then makes three resources of each kind.

    `steady` is left alone from then on. `trimmed` is paused and loses a part, and `doomed` is paused. The
    next version resumes the one and deletes the other, so it knows their objects only from what was stored.
    """

    def __init__(self, sandbox, cluster, folder):
        self._sandbox, self._cluster, self._folder = sandbox, cluster, folder
        self._far = cluster.new_namespace("far")
        self._name = cluster.namespace
        self._journal = folder / "journal"
        self._replicas, self._stack = [], ExitStack()
        self._version, self._turn = None, -1

    def close(self):
        for replica in self._replicas:
            print(replica.logs[-20_000:])
        self._stack.close()

    def install(self, version):
        strict = STRICT.crd({"type": "object", "properties": {"spec": FREE_FORM, "status": STRICT_STATUS}})
        self._sandbox.install_crds([strict, *(kind.crd() for kind in KINDS if kind != STRICT)])
        # No pod runs here, so the Service leads to loopback.
        spec = {"type": "ExternalName", "externalName": "localhost"}
        metadata = {"name": f"{self._name}-webhook-service"}
        self._cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
        self._roll_to(version)
        eventually(lambda: all(self._snapshot().bundles) and self._refusal(), PATIENCE)
        self._work()

    def hand_over(self, version):
        before = self._snapshot()
        self._roll_to(version)
        eventually(self._has_been_through_every_resource, PATIENCE)
        after = self._snapshot()
        once_chart_runs = self._total("watchkeeper_runs_started_total", controller="oncechart-v1-controller")
        self._resume()
        resumed = self._snapshot()
        stamp = self._cluster.create(REPEATED["handler"].new(), dry_run=True)["metadata"]["labels"]["stamped"]
        refusal = self._refusal()
        self._work()
        journal = content.read_journal(self._journal)
        return Handover(self._turn, before, after, resumed, journal, once_chart_runs, stamp, refusal)

    def explained_runs(self):
        """Return the runs that the current version's `operator explain` lists, by resource."""
        flags = (f"--kubeconfig={self._sandbox.kubeconfig}", f"--namespace={self._name}", "--output=json")
        answers = {
            name: self._version.operator("explain", name, *flags, cwd=self._folder) for name in EXPLAINED
        }
        return {name: json.loads(answer.stdout)["runs"] for name, answer in answers.items()}

    def _roll_to(self, version):
        """Start the new replicas beside the old ones, as a Deployment does, and then stop the old ones."""
        self._version, self._turn = version, self._turn + 1
        project, servers, old_stack, old = self._project(), [Server(), Server()], self._stack, self._replicas
        env = version.env | {"JOURNAL": str(self._journal), "TURN": str(self._turn)}
        env |= {"POD_NAMESPACE": self._name, "OPERATOR_NAME": self._name, "ANSIBLE_GATHERING": "explicit"}
        args = ["--sharded", f"--leader-election-namespace={self._name}", "--run-history=20"]
        # A replica on a busy machine must not lose its Lease, since that would end its runs.
        args += ["--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s"]
        args += [f"--webhook-managed-certs={self._name}"]
        self._stack = ExitStack()
        with old_stack:
            self._replicas = [
                self._stack.enter_context(
                    Operator(project, self._sandbox, namespace=self._name, args=args + each.flags, env=env)
                )
                for each in servers
            ]
            self._send_webhooks_to(servers[0].port)
            eventually(lambda: all(self._shares()), PATIENCE)
            for replica in old:
                assert replica.stop() == 0, replica.logs
        eventually(lambda: self._shares() == [SLOTS // 2] * 2, PATIENCE)

    def _project(self):
        """Only the first turn's role and handler make the part `retired`."""
        entries = {kind: content.ENTRIES[type] | {"prune": True} for type, kind in REPEATED.items()}
        entries |= {kind: entries[REPEATED[type]] | {"runOnce": True} for type, kind in ONCE.items()}
        entries[STRICT] = dict(entries[REPEATED["handler"]])
        for kind, webhook in HOOKS.values():
            entries[kind]["webhooks"] = [webhook]
        # A Secret has no generation and no status, so `runOnce` must remember it in another way.
        secrets = {"version": "v1", "kind": "Secret", "handler": "parts:only_note", "runOnce": True}
        secrets["selector"] = {"matchLabels": {"reconciled": "once"}}
        watches = [secrets, *(kind.watch(**entry) for kind, entry in entries.items())]
        files = content.files(own_parts=[] if self._turn else ["retired"])
        return write_project(self._folder / f"turn-{self._turn}", watches, files)

    def _send_webhooks_to(self, port):
        for type, (kind, webhook) in HOOKS.items():
            service = {"name": f"{self._name}-webhook-service", "namespace": self._name, "port": port}
            rule = {"apiGroups": [kind.group], "apiVersions": ["v1"], "resources": [kind.plural]}
            entry = {
                "name": f"{type}.example.com",
                "clientConfig": {"service": service | {"path": webhook["path"]}},
                "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            }
            self._cluster.apply(self._configuration(type) | {"webhooks": [entry]})

    def _configuration(self, type):
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{type.title()}WebhookConfiguration",
            "metadata": {"name": f"{self._name}-{type}-webhook-configuration"},
        }

    def _work(self):
        cluster, turn = self._cluster, self._turn
        metadata = {"name": f"secret-steady-{turn}", "labels": {"reconciled": "once"}}
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "b"}})
        for kind in KINDS:
            for fate, parts in (("steady", ["a"]), ("trimmed", ["a", "dropped"]), ("doomed", [])):
                spec = {"parts": parts} | ({} if fate == "trimmed" else {"far": self._far.namespace})
                cluster.create(kind.new(f"{kind.kind.lower()}-{fate}-{turn}", spec))
        for resource in self._resources(f"-{turn}"):
            cluster.wait_ready(resource, timeout=PATIENCE)
        eventually(lambda: metadata["name"] in self._ran_in_this_turn(), PATIENCE)
        eventually(self._is_idle, PATIENCE)
        pause = {"metadata": {"annotations": {PAUSED: "true"}}}
        paused = [cluster.patch(each, pause) for each in self._resources(f"doomed-{turn}")]
        trim = pause | {"spec": {"parts": ["a"]}}
        paused += [cluster.patch(each, trim) for each in self._resources(f"trimmed-{turn}")]
        eventually(lambda: all(condition(cluster.get(each), "Paused") for each in paused), PATIENCE)

    def _resume(self):
        trimmed, doomed = (self._resources(f"{fate}-{self._turn - 1}") for fate in ("trimmed", "doomed"))
        for resource in trimmed:
            self._cluster.patch(resource, {"metadata": {"annotations": {PAUSED: None}}})
        for resource in doomed:
            self._cluster.delete(resource)
        for resource in trimmed:
            self._cluster.wait_ready(resource, timeout=PATIENCE)
        for resource in doomed:
            self._cluster.wait_gone(resource, timeout=PATIENCE)
        eventually(self._is_idle, PATIENCE)
        # What lies beside a deleted resource goes by the garbage collector, which may lag.
        gone = {resource["metadata"]["uid"] for resource in doomed}
        eventually(lambda: not gone & self._owners(), PATIENCE)

    def _has_been_through_every_resource(self):
        """A resource passes through the queue even when no run is due."""
        counts = {kind.kind.lower(): len(self._cluster.list(kind.new())) for kind in KINDS}
        for kind, count in (counts | {"secret": self._turn}).items():
            passes = self._total("workqueue_work_duration_seconds_count", controller=f"{kind}-v1-controller")
            assert passes >= count, kind
        assert self._is_idle()

    def _is_idle(self):
        return not self._total("workqueue_depth") and not self._total("controller_runtime_active_workers")

    def _total(self, metric, **labels):
        return sum(replica.metric(metric, **labels) for replica in self._replicas)

    def _shares(self):
        return [replica.metric("watchkeeper_shard_slots") for replica in self._replicas]

    def _ran_in_this_turn(self):
        return {run["name"] for run in content.read_journal(self._journal) if int(run["turn"]) == self._turn}

    def _refusal(self):
        try:
            self._cluster.create(REPEATED["role"].new(spec={"parts": ["forbidden"]}), dry_run=True)
        except ApiError as error:
            assert error.status == 403, error
            return str(error)
        return ""

    def _resources(self, suffix=""):
        found = (resource for kind in KINDS for resource in self._cluster.list(kind.new()))
        return [resource for resource in found if resource["metadata"]["name"].endswith(suffix)]

    def _objects(self):
        views = (self._cluster, self._far)
        return [obj for view in views for kind in ("ConfigMap", "Secret") for obj in view.list(kind)]

    def _owners(self):
        return {each["uid"] for obj in self._objects() for each in obj["metadata"].get("ownerReferences", ())}

    def _snapshot(self):
        objects = {
            obj["metadata"]["name"]: (obj["metadata"]["uid"], obj.get("data")) for obj in self._objects()
        }
        hooks = [self._cluster.get(self._configuration(type))["webhooks"][0] for type in HOOKS]
        resources = {resource["metadata"]["name"]: resource for resource in self._resources()}
        return Snapshot(objects, resources, [hook["clientConfig"].get("caBundle") for hook in hooks])
