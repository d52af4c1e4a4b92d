"""What counts as drift, and what a repair or an upgrade makes of it."""

import random

import pytest

from watchkeeper.backends.helm.objects import drift

TCP, UDP = {"name": "a", "port": 443}, {"name": "b", "port": 443, "protocol": "UDP"}
STORED_TCP = TCP | {"protocol": "TCP", "targetPort": 443}


def built_in(**fields):
    return {"apiVersion": "v1", "kind": "Any", **fields}


def custom(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Any", "spec": spec}


def service(*ports):
    return built_in(spec={"ports": list(ports)})


def container(**fields):
    return built_in(spec={"containers": [{"name": "main", **fields}]})


def limits(**amounts):
    return container(resources={"limits": amounts})


def env(*pairs):
    return container(env=[{"name": pair[0], "value": pair[1:]} for pair in pairs])


def webhook(**config):
    return built_in(webhooks=[{"name": "a", "clientConfig": config}])


@pytest.mark.parametrize(
    ("wanted", "live"),
    [
        (
            limits(cpu=0.5, memory="1024Mi", a=1, b="1e3", c="2E"),
            limits(cpu="500m", memory="1Gi", a="1", b="1k", c="2e18"),
        ),
        (container(tty=False, workingDir="", args=[], resources={"limits": {}}), container(resources={})),
        (env("A"), container(env=[{"name": "A"}])),
        (env("A1", "B2", "A3"), env("X0", "A1", "B2", "Y0", "A3")),
        (service(TCP, UDP), service(STORED_TCP, UDP, {"name": "theirs", "port": 443, "protocol": "SCTP"})),
        (built_in(data={"tls.crt": ""}), built_in(data={"tls.crt": "eA=="})),
        (webhook(caBundle=""), webhook(caBundle="eA==")),
        (webhook(caBundle="Cg=="), webhook(caBundle="eA==")),
        (custom(caBundle=""), custom(caBundle="eA==")),
        (
            built_in(spec={"tolerations": [{"key": "a"}]}),
            built_in(spec={"tolerations": [{"key": "a"}, {"key": "b"}]}),
        ),
    ],
)
def test_what_the_server_or_another_owner_does_is_no_drift(wanted, live):
    assert drift.differences(wanted, live) == {}


@pytest.mark.parametrize(
    ("wanted", "live"),
    [
        (limits(memory="1G"), limits(memory="1Gi")),
        (built_in(data={"sizeLimit": "1k"}), built_in(data={"sizeLimit": "1000"})),
        (built_in(data={"tls.crt": ""}), built_in(data={})),
        (container(securityContext={"runAsUser": 0}), container(securityContext={})),
        (env("A"), env("A1")),
        (env("A1", "B2"), env("B2", "A1")),
        (env("A1"), env("A1", "A2")),
        (env("A1"), container(env=[{"name": "A", "valueFrom": {"fieldRef": {}}}])),
        (container(args=["a", ""]), container(args=["a", "b"])),
        (service(TCP, UDP), service(UDP)),
        (service(TCP), service(STORED_TCP | {"protocol": "UDP"})),
        (
            built_in(ingress=[{"ports": [{"port": 1}]}]),
            built_in(ingress=[{"ports": [{"port": 1}, {"port": 2}]}]),
        ),
        (
            built_in(strategy={"type": "Recreate"}),
            built_in(strategy={"type": "RollingUpdate", "rollingUpdate": {}}),
        ),
        (custom(ports=[{"port": 1}, {"port": 1, "udp": True}]), custom(ports=[{"port": 1, "udp": True}])),
    ],
)
def test_drift_is_undone(wanted, live):
    assert drift.restored(wanted, live) == wanted


def test_an_upgrade_blanks_only_what_the_chart_had_filled():
    live = built_in(data={"ours": "1", "issued": "2", "dropped": "3", "theirs": "4"})
    before = built_in(data={"ours": "1", "issued": "", "dropped": "3"})
    merged = drift.restored(built_in(data={"ours": "", "issued": ""}), live, before)
    assert merged["data"] == {"ours": "", "issued": "2", "theirs": "4"}


def test_any_upgrade_of_repeating_keys_converges_in_one_step():
    chance = random.Random(12)

    def some():
        return [chance.choice("ABC") + chance.choice("12") for _ in range(chance.randint(1, 6))]

    for _ in range(500):
        before, wanted = some(), some()
        live = before.copy()
        live.insert(chance.randint(0, len(live)), "X0")
        merged = drift.restored(env(*wanted), env(*live), env(*before))
        found = [each["name"] + each["value"] for each in merged["spec"]["containers"][0]["env"]]
        assert ([each for each in found if each != "X0"], found.count("X0")) == (wanted, 1)
        assert drift.differences(env(*wanted), merged) == {}
