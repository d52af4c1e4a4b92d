"""A leader and a standby, with the generated manifests and no more than the generated permissions."""

import base64
from datetime import timedelta

import pytest
from cryptography import x509

from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import SECRET
from watchkeeper.project import manifests
from watchkeeper.project.rules import Permissions, leader_election_rules
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.support.certificates import create_authority, issue
from watchkeeper.support.errors import UserError
from watchkeeper.testing import eventually
from watchkeeper.tools.scaffold.webhook_manifests import WebhookManifests
from watchkeeper.webhooks.configurations import Names
from watchkeeper.webhooks.rotation import Keyring
from webhook_helpers import Server


def grant(cluster, name, permissions):
    for kind, rules in (("Role", permissions.own), ("ClusterRole", permissions.cluster)):
        cluster.create(manifests.role(kind, name, name, rules))
        binding = manifests.binding(kind, name, name, name, name)
        binding["subjects"][0]["namespace"] = cluster.namespace
        cluster.create(binding)


@pytest.mark.slow
def test_replicas_share_publish_and_renew_with_no_failed_call(project, cluster, sandbox, start_operator):
    name, servers = cluster.namespace, [Server(), Server()]
    names = Names(name)
    watches = load_watches(project.folder / "watches.yaml").watches
    generated = WebhookManifests(name, watches, Kinds([project.crd]))
    grant(cluster, name, generated.permissions() + Permissions(own=leader_election_rules()))

    def keyring():
        return Keyring.of(cluster.get(SECRET, names.secret))

    def all_serve(pair):
        return all(server.certificate() == pair.certificate for server in servers)

    def point_at_first_replica(webhook):
        webhook["clientConfig"]["service"] |= {"namespace": cluster.namespace, "port": servers[0].port}

    account = sandbox.service_account_kubeconfig(cluster.namespace, name)
    arguments = [generated.managed_certs_flag, "--leader-elect", "--leader-election-id=lease"]
    operators = [
        start_operator(project.folder, kubeconfig=account, args=[*arguments, *each.flags]) for each in servers
    ]
    assert all_serve(keyring().serving)

    # No pod runs here, so the Service leads to loopback. What needs the CA comes later, as in a deployment.
    cluster.create(generated.service() | {"spec": {"type": "ExternalName", "externalName": "localhost"}})
    configurations = generated.configurations()
    for configuration in configurations:
        point_at_first_replica(configuration["webhooks"][0])
        cluster.create(configuration)
    [conversion] = generated.conversions().values()
    point_at_first_replica(conversion["webhook"])
    cluster.patch(project.crd, {"spec": {"conversion": conversion}})
    eventually(lambda: project.answers(cluster))

    before = keyring()
    cluster.delete(SECRET, names.secret)
    assert eventually(keyring) == before

    authority = create_authority("ageing", timedelta(days=120))
    hosts = names.hosts(cluster.namespace)

    def plant(days):
        pair = issue(authority, "ageing", hosts=hosts, lifetime=timedelta(days=days))
        data = Keyring(authority.certificate, pair).secret_data()
        cluster.patch(cluster.get(SECRET, names.secret), {"data": data})
        return pair

    def published():
        hook = cluster.get(configurations[0])["webhooks"][0]
        return base64.b64decode(hook["clientConfig"]["caBundle"])

    plant(120)
    eventually(lambda: published() == authority.certificate)
    eventually(lambda: project.answers(cluster))
    expiring, failures = plant(5), []

    def renewed():
        try:
            project.answers(cluster)
            for server in servers:  # The API server keeps its connection, so try what a new one would see.
                trusted = x509.load_pem_x509_certificates(published())
                shown = x509.load_pem_x509_certificate(server.certificate())
                assert shown.issuer in [each.subject for each in trusted]
        except BaseException as error:
            failures.append(error)
        serving = keyring().serving
        return serving != expiring and all_serve(serving)

    eventually(renewed)
    project.answers(cluster)
    assert failures == []
    assert authority.certificate in published()
    assert not any("forbidden" in operator.logs for operator in operators)


def test_missing_permissions_stop_start_up_with_the_fix(project, cluster, sandbox, start_operator):
    account = sandbox.service_account_kubeconfig(cluster.namespace, "powerless")
    with pytest.raises(UserError, match=r"shop-webhook-server-cert.*operator generate manifests"):
        start_operator(
            project.folder, kubeconfig=account, args=["--webhook-managed-certs=shop", *Server().flags]
        )
