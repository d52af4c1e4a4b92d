"""Runs a suite as an administrator to see what it needs, and again with no more than that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import CRD
from watchkeeper.manager.settings import ElectionSettings, Settings
from watchkeeper.project import manifests
from watchkeeper.project.roles import CLUSTER_ROLE, Rules, least_rules, role_objects
from watchkeeper.project.rules import Permissions, optional_rules
from watchkeeper.project.watches.model import Watch
from watchkeeper.sandbox import Sandbox
from watchkeeper.tools.rbac.needs import Needs
from watchkeeper.tools.scenarios.runner import Result, SuiteRun, run_suite
from watchkeeper.tools.scenarios.suite import Suite
from watchkeeper.tools.scenarios.testbeds.testbed import on_sandbox

_ACCOUNT, _OWN_NAMESPACE = "operator", "operator-system"
_STRICT_ADMISSION = ["OwnerReferencesPermissionEnforcement"]  # OpenShift has it on.


@dataclass
class Findings:
    seen: Permissions = field(default_factory=Permissions)
    rules: Rules = field(default_factory=dict)  # These include the runtime's own.
    escalating: Rules = field(default_factory=dict)  # The same for a role that may `escalate` and `bind`.
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # Empty if the rules are proved.
    outcomes: Sequence[object] = ()  # These are from the administrator's pass.
    tasks_not_run: list[str] = field(default_factory=list)
    # Only OpenShift asks for these, and only after a restore. They are neither given nor called unused.
    for_repairs: Permissions = field(default_factory=Permissions)


@dataclass(frozen=True)
class RoleAudit:
    suite: Suite
    settings: Settings  # With no namespaces, the role is for all of them.
    watches: Sequence[Watch]
    timeout: float
    announce: Callable[[str], None]
    report: Callable[[Result], None]

    def run(self, runtime_needs: Permissions) -> Findings:
        self.announce("Running the samples and scenarios as an administrator")
        with on_sandbox(self.suite, self.announce) as testbed:
            run = run_suite(testbed, self.settings, self.watches, timeout=self.timeout, report=self.report)
        if run.failed:
            return Findings(problems=["Not all of the tests pass, so calls may be missing; mend them first."])

        needs = Needs(
            Kinds(obj for obj in (*self.suite.prerequisites, *self.suite.crds) if obj["kind"] == CRD.kind),
            self.settings.namespaces,
        )
        watches = {watch.gvk: watch for watch in self.watches}
        for session, written in run.sessions.items():
            if owner := session.owner:
                needs.add_run(session.ledger, written, watches.get(owner.ref.gvk), owner.ref.namespace)
            else:
                needs.add_run(session.ledger, written, None, None)
        for resource, namespace in run.watched:
            needs.add_watch(resource, namespace)
        seen = needs.permissions + needs.granted
        rules, escalating = (
            least_rules(each + runtime_needs, all_namespaces=not self.settings.namespaces)
            for each in (seen, needs.permissions + needs.escalation)
        )
        notes = self._kinds_not_run(run) + needs.notes([each for listed in rules.values() for each in listed])
        self.announce("Running them again under the role")
        problems = self.prove(rules)
        return Findings(seen, rules, escalating, notes, problems, run.outcomes, [], needs.for_repairs())

    def prove(self, rules: Rules) -> list[str]:
        """Return what goes wrong. The sandbox is new: a kept object would hide a missing `create`."""
        login, settings = (
            partial(self._account_with, rules),
            replace(self.settings, election=ElectionSettings(_ACCOUNT)),
        )
        with on_sandbox(
            self.suite, self.announce, login=login, admission_plugins=_STRICT_ADMISSION
        ) as testbed:
            run = run_suite(testbed, settings, self.watches, timeout=self.timeout, report=self.report)
        targets = (target for session in run.sessions for target in session.ledger.denied)
        denied = {f"The role does not allow {target.verb} on {target.resource}." for target in targets}
        failed = [f"Under the role, {each.title} fails." for each in run.failed]
        return sorted(denied | run.refused_watches) + failed

    def _account_with(self, rules: Rules, sandbox: Sandbox) -> Path:
        sandbox.ensure_namespace(_OWN_NAMESPACE)
        # A scenario may expect a pod's reason in Healthy, and that is no cause to demand the rule for it.
        granted = rules | {CLUSTER_ROLE: rules.get(CLUSTER_ROLE, []) + optional_rules()}
        for role in role_objects(granted, _ACCOUNT):
            binding = manifests.binding(role["kind"], _ACCOUNT, _ACCOUNT, _ACCOUNT, _ACCOUNT)
            binding["subjects"][0]["namespace"] = _OWN_NAMESPACE
            places = [""] if role["kind"] == CLUSTER_ROLE else [_OWN_NAMESPACE, *self.settings.namespaces]
            for namespace in places:
                sandbox.apply(role, namespace)
                sandbox.apply(binding, namespace)
        return sandbox.service_account_kubeconfig(_OWN_NAMESPACE, _ACCOUNT)

    def _kinds_not_run(self, run: SuiteRun) -> list[str]:
        ran = {session.owner.ref.gvk for session in run.sessions if session.owner}
        return [
            f"No sample or scenario has a {watch.gvk.kind}, so what its runs need is not in the role."
            for watch in self.watches
            if watch.steps and watch.gvk not in ran
        ]
