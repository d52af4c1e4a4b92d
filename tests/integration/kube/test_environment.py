"""Proxy variables and pods, for kubectl and for us. They need names, addresses and mounts of their own."""

import subprocess
from pathlib import Path

import pytest

from helpers import write_files
from loopback_servers import AUTHORITY, REFUSED, ApiServer, HttpProxy, both, in_namespaces, kubeconfig

NAME, ADDRESS = "api.cluster.test", "10.96.0.1"
UPPER, LOWER, DIRECT = "upper", "lower", None
# The server's host, the variables besides HTTPS_PROXY, and the proxy that is used.
PROXY_CASES = [
    (NAME, {}, UPPER),
    (NAME, {"https_proxy": "{lower}"}, UPPER),
    (NAME, {"HTTPS_PROXY": "", "https_proxy": "{lower}"}, LOWER),
    (NAME, {"HTTPS_PROXY": "", "HTTP_PROXY": "{lower}", "ALL_PROXY": "{lower}"}, DIRECT),
    (NAME, {"HTTPS_PROXY": "{bare}"}, LOWER),
    (NAME, {"NO_PROXY": "other, API.Cluster.test "}, DIRECT),
    (NAME, {"no_proxy": "cluster.test"}, DIRECT),
    (NAME, {"NO_PROXY": "other", "no_proxy": "cluster.test"}, UPPER),
    (NAME, {"NO_PROXY": ".cluster.test"}, DIRECT),
    (NAME, {"NO_PROXY": "*.test"}, DIRECT),
    (NAME, {"NO_PROXY": f".{NAME},ter.test,*ter.test,,:1,{ADDRESS},10.0.0.0/8"}, UPPER),
    (NAME, {"NO_PROXY": "cluster.test:{port}"}, DIRECT),
    (NAME, {"NO_PROXY": "cluster.test:1"}, UPPER),
    (NAME, {"NO_PROXY": "other,*"}, DIRECT),
    (NAME, {"NO_PROXY": "*", "HTTPS_PROXY": "socks5://127.0.0.1:1"}, DIRECT),
    (ADDRESS, {"NO_PROXY": ".svc,10.96.7.7/16"}, DIRECT),
    (ADDRESS, {"NO_PROXY": "10.97.0.0/16,10.96.0.10,10.*,.0.1,10.96.0.0/99,::/0"}, UPPER),
    (ADDRESS, {"NO_PROXY": ADDRESS + ":{port}"}, DIRECT),
    (ADDRESS, {"NO_PROXY": f"::ffff:{ADDRESS}"}, DIRECT),
    ("127.0.0.1", {}, DIRECT),
    ("localhost", {}, DIRECT),
]
# The variables, the file at ~/.kube/config, --context, and the server and namespace that are used.
POD_CASES = [
    ({}, None, None, ("pod", "runner")),
    ({"POD_NAMESPACE": "told"}, None, None, ("pod", "told")),
    ({"KUBECONFIG": "/missing"}, {}, None, ("pod", "runner")),
    ({"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "10.96.0.0/16"}, None, None, ("pod", "runner")),
    ({}, {"namespace": "shop"}, None, ("prod", "shop")),
    ({}, {"current": False}, None, ("pod", "runner")),
    ({}, {"current": False}, "prod", ("prod", "runner")),
    ({}, None, "prod", REFUSED),
]


def play(folder):
    folder = write_files(folder, {"hosts": f"127.0.0.1 localhost {NAME}\n"})
    for command in (
        f"ip address add {ADDRESS}/32 dev lo",
        f"mount --bind {folder}/hosts /etc/hosts",
        "mount -t tmpfs none /var/run",
    ):
        subprocess.run(command.split(), check=True)
    return {"proxy": play_proxies(folder), "pod": play_pods(folder)}


def play_proxies(folder):
    # Every address of this network namespace is on its loopback.
    api = ApiServer("api", hosts=[NAME, ADDRESS, "127.0.0.1", "localhost"], host="0.0.0.0")
    results = []
    with api, HttpProxy(UPPER) as upper, HttpProxy(LOWER) as lower:
        words = {"lower": lower.url, "bare": f"127.0.0.1:{lower.port}", "port": api.port}
        for host, variables, _ in PROXY_CASES:
            write_files(folder, {"config": kubeconfig(f"https://{host}:{api.port}")})
            env = {"HOME": str(folder), "HTTPS_PROXY": upper.url}
            env |= {name: value.format(**words) for name, value in variables.items()}
            results.append(both([api, upper, lower], env, path=folder / "config"))
    return results


def play_pods(folder):
    account = {"token": "pod\n", "namespace": "runner", "ca.crt": AUTHORITY.certificate}
    write_files(Path("/var/run/secrets/kubernetes.io/serviceaccount"), account)
    results = []
    with ApiServer("pod", hosts=[ADDRESS], host=ADDRESS) as pod, ApiServer("prod") as prod:
        for number, (variables, config, context, _) in enumerate(POD_CASES):
            files = {} if config is None else {".kube/config": kubeconfig(prod.url, name="prod", **config)}
            env = {"HOME": str(write_files(folder / str(number), files)), **variables}
            env |= {"KUBERNETES_SERVICE_HOST": ADDRESS, "KUBERNETES_SERVICE_PORT": str(pod.port)}
            env["KUBERNETES_MASTER"] = ""  # With it, kubectl would not look for a pod.
            results.append(both([pod, prod], env, context=context))
    return results


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    return in_namespaces(play, tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize("case", PROXY_CASES, ids=str)
def test_proxy_variables(played, case):
    theirs, ours = played["proxy"][PROXY_CASES.index(case)]
    assert ours == theirs
    assert ours.get("proxy") == case[-1]


@pytest.mark.parametrize("case", POD_CASES, ids=str)
def test_in_a_pod(played, case):
    theirs, ours = played["pod"][POD_CASES.index(case)]
    assert ours == theirs
    assert (ours if ours == REFUSED else (ours["server"], ours["path"].split("/")[4])) == case[-1]
