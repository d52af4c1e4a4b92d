"""The objects and permissions that a project's webhooks need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.project.manifests import INJECT_CA, WEBHOOK_PORT, pod_labels, resource
from watchkeeper.project.rules import READ, Permissions, rule
from watchkeeper.project.watches.model import Watch
from watchkeeper.webhooks import configurations
from watchkeeper.webhooks.configurations import CONFIGURATION_KINDS, OPERATOR_LABEL, Names, webhooks_of

_CERT_MANAGER = "cert-manager.io/v1"


@dataclass(frozen=True)
class WebhookManifests:
    """Builds the manifests of one project's webhooks.

    Under kustomize, objects are named without the project's prefix, which kustomize adds. References
    that it doesn't follow carry the final name.
    """

    project: str
    watches: Sequence[Watch]
    kinds: Kinds
    kustomize: bool = False
    cert_manager: bool = False  # Otherwise the operator manages its own certificates.

    @property
    def needed(self) -> bool:
        return bool(webhooks_of(self.watches))

    def service(self, selector: Mapping[str, str] | None = None) -> Obj:
        spec = {
            "selector": dict(selector or pod_labels(self.project)),
            "ports": [{"name": "https", "port": 443, "targetPort": WEBHOOK_PORT}],
        }
        service = resource("v1", "Service", self._written(self._names.service), self.project, spec=spec)
        service["metadata"]["labels"][OPERATOR_LABEL] = self.project
        if self.kustomize:
            service["metadata"]["namespace"] = "system"
        return service

    def configurations(self) -> list[Obj]:
        """Return the mutating and the validating configuration, each only if it has a webhook."""
        plurals = {watch.gvk: self.kinds[watch.gvk].plural for watch in self.watches}
        namespace = "system" if self.kustomize else self._namespace
        service = {"name": self._written(self._names.service), "namespace": namespace}
        made = []
        for webhook_type in CONFIGURATION_KINDS:
            if webhooks := webhooks_of(self.watches, webhook_type):
                entries = configurations.entries(
                    webhooks, plurals, lambda path: {"service": service | {"path": path}}, self.project
                )
                name = self._written(self._names.configuration(webhook_type))
                made.append(configurations.configuration(webhook_type, name, entries))
                made[-1]["metadata"]["labels"] = {"app.kubernetes.io/name": self.project}
                if self.cert_manager:
                    made[-1]["metadata"]["annotations"] = {INJECT_CA: self.ca_source}
        return made

    def conversions(self) -> dict[GVK, Obj]:
        """Return `spec.conversion` for the CRD of each converted kind."""
        service = {"name": self._names.service, "namespace": self._namespace}
        return {
            gvk: configurations.conversion({"service": service | {"path": webhook.path}})
            for gvk, webhook in webhooks_of(self.watches, "conversion")
        }

    @property
    def ca_source(self) -> str:
        """The Certificate whose CA cert-manager puts into each object that calls the webhooks."""
        return f"{self._namespace}/{self.project}-serving-cert"

    def cert_manager_objects(self) -> list[Obj]:
        issuer, certificate = f"{self.project}-selfsigned-issuer", f"{self.project}-serving-cert"
        spec = {
            "secretName": self._names.secret,
            "secretTemplate": {"labels": {OPERATOR_LABEL: self.project}},
            "dnsNames": self._names.hosts(self._namespace),
            "issuerRef": {"kind": "Issuer", "name": issuer},
        }
        return [
            resource(_CERT_MANAGER, "Issuer", self._written(issuer), self.project, spec={"selfSigned": {}}),
            resource(_CERT_MANAGER, "Certificate", self._written(certificate), self.project, spec=spec),
        ]

    def permissions(self) -> Permissions:
        """Return what self-managed certificates need: one Secret, and the objects that carry the CA."""
        needed = Permissions()
        if self.cert_manager or not self.needed:
            return needed
        needed.own.append(rule("", ["secrets"], ["create"]))  # RBAC can't limit a create to a name.
        needed.own.append(rule("", ["secrets"], (*READ, "update"), [self._names.secret]))
        carriers = [(ref.gvk, ref.name) for ref in self._names.configurations(self.watches)]
        carriers += [(CRD, f"{self.kinds[gvk].plural}.{gvk.group}") for gvk in self.conversions()]
        for gvk, name in carriers:
            needed.cluster.append(rule(gvk.group, [self.kinds[gvk].plural], (*READ, "patch"), [name]))
        return needed

    @property
    def managed_certs_flag(self) -> str:
        return f"--webhook-managed-certs={self.project}"

    @property
    def _names(self) -> Names:
        return Names(self.project)

    @property
    def _namespace(self) -> str:
        """A placeholder, which `operator deploy` replaces with the namespace that it deploys to."""
        return f"{self.project}-system" if self.kustomize else "default"

    def _written(self, name: str) -> str:
        return name.removeprefix(f"{self.project}-") if self.kustomize else name
