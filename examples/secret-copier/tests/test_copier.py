"""`pytest` runs these on a private control plane, with the operator under the role in deploy/."""

import base64
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from watchkeeper import ApiError
from watchkeeper.testing import Cluster, Operator, Sandbox, eventually

PROJECT = Path(__file__).parents[1]
OFFER = "copier.example.com/offer"
NAME = "login"


@pytest.fixture(scope="module", autouse=True)
def operator(
    start_module_operator: Callable[..., Operator], sandbox: Sandbox, session_cluster: Cluster
) -> Operator:
    for file in ("role.yaml", "role_binding.yaml"):
        session_cluster.apply((PROJECT / "deploy" / file).read_text())
    account = sandbox.service_account_kubeconfig("default", "secret-copier")
    return start_module_operator(PROJECT, kubeconfig=account)


def secret(data: dict[str, str], name: str = NAME, **metadata: Any) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, **metadata}, "stringData": data}


def offer(cluster: Cluster, **data: str) -> dict[str, Any]:
    return cluster.create(secret(data, labels={OFFER: "registry"}))


def accept(cluster: Cluster, team: Cluster, value: str | None = "true") -> Cluster:
    labels = {f"{cluster.namespace}.copier.example.com/registry": value}
    cluster.patch(cluster.get("Namespace", team.namespace), {"metadata": {"labels": labels}})
    return team


def teams(cluster: Cluster, *prefixes: str) -> list[Cluster]:
    return [accept(cluster, cluster.new_namespace(prefix)) for prefix in prefixes]


def data_in(team: Cluster) -> dict[str, str] | None:
    found = team.find("Secret", NAME)
    return found and {key: base64.b64decode(value).decode() for key, value in found["data"].items()}


def test_copies_follow_the_source_and_the_labels_of_namespaces(cluster: Cluster) -> None:
    [early], late = teams(cluster, "early"), cluster.new_namespace("late")
    source = offer(cluster, user="ada", password="first")
    eventually(lambda: data_in(early) == {"user": "ada", "password": "first"})
    assert data_in(late) is None

    accept(cluster, late)
    late.wait_for("Secret", NAME)
    cluster.patch(source, {"data": {"user": None}, "stringData": {"password": "second"}})
    eventually(lambda: data_in(early) == data_in(late) == {"password": "second"})

    late.patch(late.get("Secret", NAME), {"stringData": {"password": "edited"}})
    early.delete("Secret", NAME)
    eventually(lambda: data_in(early) == data_in(late) == {"password": "second"})

    accept(cluster, early, None)
    early.wait_gone("Secret", NAME)
    cluster.delete(source)
    cluster.wait_gone(source)
    assert data_in(late) is None


def test_a_source_that_loses_its_label_stays_and_its_copies_go(cluster: Cluster) -> None:
    [team], source = teams(cluster, "team"), offer(cluster, password="first")
    team.wait_for("Secret", NAME)
    cluster.patch(source, {"metadata": {"labels": {OFFER: None}}})
    eventually(lambda: "finalizers" not in cluster.get(source)["metadata"])
    assert (data_in(cluster), data_in(team)) == ({"password": "first"}, None)


def test_a_secret_that_is_no_copy_is_neither_overwritten_nor_deleted(cluster: Cluster) -> None:
    freed, taken, team = teams(cluster, "a-freed", "b-taken", "c-team")
    for each in (freed, taken):
        each.create(secret({"password": "theirs"}))
    source = offer(cluster, password="ours")
    copy = team.wait_for("Secret", NAME)
    duplicate = team.create(secret({"password": "ours"}, "mine", annotations=copy["metadata"]["annotations"]))
    eventually(lambda: "NameTaken" in [event["reason"] for event in cluster.events(source)])

    freed.delete("Secret", NAME)
    eventually(lambda: data_in(freed) == {"password": "ours"})
    cluster.delete(source)
    cluster.wait_gone(source)
    assert [data_in(each) for each in (freed, taken, team)] == [None, {"password": "theirs"}, None]
    assert team.find(duplicate)


def test_a_namespace_gets_nothing_from_a_namespace_that_its_label_does_not_name(cluster: Cluster) -> None:
    [team], stranger = teams(cluster, "a-team"), cluster.new_namespace("stranger")
    [friend] = teams(stranger, "b-friend")
    offer(stranger, password="planted")
    friend.wait_for("Secret", NAME)
    assert data_in(team) is None


@contextmanager
def stalling(team: Cluster) -> Iterator[Callable[[], object]]:
    """Have a webhook that never answers hold up writes to Secrets there. Yield a wait for the first one."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
        webhook = {
            "name": "stall.example.com",
            "clientConfig": {"url": url},
            "rules": [rule | {"operations": ["CREATE", "DELETE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        configuration = team.create(head | {"metadata": {"name": team.namespace}, "webhooks": [webhook]})

        def is_in_force() -> bool:
            try:
                team.create(secret({}, "probe"), dry_run=True)
            except ApiError as error:  # Nothing listens yet, so the webhook's call fails at once.
                return url in str(error)
            return False

        eventually(is_in_force)
        silent.listen()
        try:
            yield lambda: select.select([silent], [], [], 60)[0]
        finally:
            team.delete(configuration)


def test_a_kill_in_mid_run_loses_and_leaks_no_copy(operator: Operator, cluster: Cluster) -> None:
    everyone = leaving, first, slow, last = teams(cluster, "a-leaving", "b-first", "c-slow", "d-last")
    with stalling(slow) as a_write_has_stalled:
        source = offer(cluster, password="first")
        assert a_write_has_stalled()
        operator.kill()
    assert [bool(data_in(team)) for team in everyone] == [True, True, False, False]

    accept(cluster, leaving, None)
    operator.start()
    eventually(lambda: [bool(data_in(team)) for team in everyone] == [False, True, True, True])

    with stalling(slow) as a_write_has_stalled:
        cluster.patch(source, {"metadata": {"labels": {OFFER: None}}})
        assert a_write_has_stalled()
        operator.kill()
    assert [bool(data_in(team)) for team in (first, slow, last)] == [False, True, True]

    operator.start()
    eventually(lambda: "finalizers" not in cluster.get(source)["metadata"])
    assert [data_in(team) for team in everyone] == [None] * 4
