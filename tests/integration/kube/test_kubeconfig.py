"""Kubeconfig files, read by kubectl and by us: the servers must see the same call."""

import json
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from helpers import write_files
from loopback_servers import AUTHORITY, REFUSED, ApiServer, HttpProxy, both, encoded, kubeconfig
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.support.certificates import KeyPair, create_authority, issue
from watchkeeper.support.errors import UserError

ALICE = issue(AUTHORITY, "alice")
CERTIFICATE = {"client-certificate-data": encoded(ALICE.certificate), "client-key-data": encoded(ALICE.key)}
V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable} -IS
import json, os, sys
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
told = [request, sys.argv[1:], os.environ.get("TEAM"), os.getcwd()]
status = json.loads(os.environ.get("STATUS", "null")) or {{"token": json.dumps(told, sort_keys=True)}}
print(json.dumps({{"apiVersion": request["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""


def plugin(status=None, **fields):
    env = [{"name": "STATUS", "value": json.dumps(status)}, {"name": "TEAM", "value": "blue"}]
    return {
        "exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never", "env": env} | fields
    }


def oidc(seconds):
    claims = encoded(json.dumps({"exp": int(datetime.now(UTC).timestamp()) + seconds}).encode()).rstrip("=")
    config = {"idp-issuer-url": "https://127.0.0.1:0", "client-id": "a", "id-token": f"e30.{claims}.c2ln"}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        listed = {
            "proxy": HttpProxy(),
            "tls_proxy": HttpProxy("tls", tls=True),
            "dev": ApiServer("dev"),
            "prod": ApiServer("prod"),
            "named": ApiServer("named", hosts=["api.test"]),
            "plain": ApiServer("plain", tls=False),
        }
        yield SimpleNamespace(**{name: stack.enter_context(each) for name, each in listed.items()})


@pytest.fixture
def seen(servers, tmp_path):
    """Write the files, check that both clients make the same call, and return it."""
    write_files(tmp_path, {"plugin": PLUGIN.encode(), "token": "from-file\n", "empty": ""})
    (tmp_path / "plugin").chmod(0o755)

    def seen(files, listed=None, others=(), **flags):
        paths = ":".join(name and str(tmp_path / name) for name in listed or files)
        env = {"HOME": str(write_files(tmp_path, files)), "KUBECONFIG": paths}
        theirs, ours = both([*vars(servers).values(), *others], env, **flags)
        assert ours == theirs
        return ours

    return seen


def test_the_first_current_context_wins(seen, servers):
    files = {
        "dev": kubeconfig(servers.dev.url, name="dev"),
        "prod": kubeconfig(servers.prod.url, name="prod"),
    }
    assert seen(files)["server"] == "dev"
    assert seen(files, context="prod")["server"] == "prod"
    assert seen(files, context="absent") == REFUSED


def test_the_first_file_to_define_a_name_gives_all_of_it(seen, servers):
    first = kubeconfig(servers.dev.url, current=False)
    second = kubeconfig(servers.prod.url, {"token": "b", "as": "b"}, namespace="b")
    call = seen({"first": first, "second": second}, ["missing", "empty", "", "first", "second", "first"])
    assert (call["server"], call["as"], call["path"]) == ("dev", [], "/api/v1/namespaces/default/configmaps")


def test_relative_paths_start_at_the_file_that_holds_them(seen, servers):
    user = {"client-certificate": "a.crt", "client-key": "../b/a.key", "tokenFile": "../token"}
    whole = kubeconfig(servers.dev.url, user, certificate_authority="ca", certificate_authority_data=None)
    users = {"users": whole.pop("users")}
    files = {"a/config": whole, "a/ca": AUTHORITY.certificate, "b/config": users}
    call = seen(files | {"b/a.crt": ALICE.certificate, "b/a.key": ALICE.key}, ["a/config", "b/config"])
    assert (call["certificate"], call["authorization"]) == ("alice", ["Bearer from-file"])


def test_a_named_file_is_the_only_one_and_must_exist(seen, servers, tmp_path):
    files = {"dev": kubeconfig(servers.dev.url), "prod": kubeconfig(servers.prod.url)}
    assert seen(files, path=tmp_path / "prod")["server"] == "prod"
    assert seen(files, path=tmp_path / "missing") == REFUSED


def test_a_broken_file_is_not_skipped(seen, servers):
    assert seen({"broken": "a: [", "prod": kubeconfig(servers.prod.url)}) == REFUSED
    twice = kubeconfig(servers.dev.url)
    twice["clusters"] += kubeconfig(servers.prod.url)["clusters"]
    assert seen({"twice": twice}) == REFUSED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(seen, servers, encoding):
    text = json.dumps(kubeconfig(servers.dev.url), indent="\t").replace("\n", "\r\n")
    assert seen({"config": text.encode(encoding)})["server"] == "dev"


EVERY_AS = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b, c"], "as-user-extra": {"x.io/a%b": ["1", "2"]}}
USERS = {
    "impersonation": ({"token": "a"} | EVERY_AS, "impersonate-extra-x.io%2fa%25b: 2"),
    "groups with no user": ({"token": "a", "as-groups": ["a"]}, REFUSED),
    "the file before the token": ({"token": "a", "tokenFile": "token"}, "Bearer from-file"),
    "the token if the file is missing": ({"token": "a", "tokenFile": "missing"}, "Bearer a"),
    "a missing token file": ({"tokenFile": "missing"}, REFUSED),
    "a password": ({"username": "a", "password": "pä:ss"}, "Basic YTpww6Q6c3M="),
    "a password and a token": ({"username": "a", "password": "b", "token": "a"}, REFUSED),
    "a certificate with no key": ({"client-certificate-data": encoded(ALICE.certificate)}, REFUSED),
    "an oidc token": (oidc(3600), "Bearer e30."),
    "an expired oidc token": (oidc(-60), REFUSED),
    "an unknown provider": ({"auth-provider": {"name": "azure"}}, REFUSED),
    "a plugin": (plugin(args=["a b", "$c"]), "blue"),
    "a beta plugin": (plugin(apiVersion=f"{V1}beta1", interactiveMode=None), "v1beta1"),
    "an alpha plugin": (plugin(apiVersion=f"{V1}alpha1"), REFUSED),
    "a plugin that needs a terminal": (plugin(interactiveMode="Always"), REFUSED),
    "a plugin's certificate and token": (
        plugin(
            {
                "token": "t",
                "clientCertificateData": ALICE.certificate.decode(),
                "clientKeyData": ALICE.key.decode(),
            }
        ),
        "alice",
    ),
    "a plugin with half a pair": (plugin({"token": "t", "clientKeyData": ALICE.key.decode()}), REFUSED),
    "a certificate before a plugin": (CERTIFICATE | plugin(), "'authorization': None"),
}


@pytest.mark.parametrize(("user", "expected"), USERS.values(), ids=USERS)
def test_a_user(seen, servers, user, expected):
    assert expected in str(seen({"config": kubeconfig(servers.dev.url, user)}))


def test_a_plugin_is_told_of_the_cluster(seen, servers):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    fields = {"tls_server_name": "api.test", "extensions": extensions, "disable_compression": True}
    config = kubeconfig(servers.named.url, plugin(provideClusterInfo=True), **fields)
    assert '"config": {"audience": "a"}' in seen({"config": config})["authorization"][0]


def test_the_server_is_verified_by_name_and_authority(seen, servers):
    url, stranger = servers.named.url, encoded(create_authority("stranger").certificate)
    assert seen({"config": kubeconfig(url)}) == REFUSED
    assert seen({"config": kubeconfig(url, tls_server_name="api.test")})["server"] == "named"
    assert seen({"config": kubeconfig(servers.dev.url, certificate_authority_data=stranger)}) == REFUSED
    assert seen({"config": kubeconfig(url, insecure_skip_tls_verify=True)}) == REFUSED
    unchecked = kubeconfig(url, insecure_skip_tls_verify=True, certificate_authority_data=None)
    assert seen({"config": unchecked})["server"] == "named"


def test_an_intermediate_authority_is_enough(seen):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    issuer = x509.load_pem_x509_certificate(AUTHORITY.certificate).subject
    subject, day = x509.Name.from_rfc4514_string("CN=intermediate"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), 2, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(serialization.load_pem_private_key(AUTHORITY.key, None), hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with ApiServer("chained", pair=issue(KeyPair(certificate, private), "a", hosts=["127.0.0.1"])) as server:
        config = kubeconfig(server.url, certificate_authority_data=encoded(certificate))
        assert seen({"config": config}, others=[server])["server"] == "chained"


def test_forms_of_the_address(seen, servers):
    assert seen({"config": kubeconfig(f"{servers.dev.url}/k8s/c-1/")})["path"].startswith("/k8s/c-1/api/")
    with_login = kubeconfig(servers.dev.url.replace("//", "//a:b@"))
    assert seen({"config": with_login})["authorization"] == ["Basic YTpi"]
    for url in (servers.plain.url, servers.plain.url.removeprefix("http://")):
        assert seen({"config": kubeconfig(url)})["authorization"] is None


def test_proxy_url_is_used_even_for_loopback(seen, servers):
    user = {"token": "a"} | EVERY_AS
    proxy = servers.proxy.url.replace("//", "//me:p%40ss@")
    call = seen({"config": kubeconfig(servers.named.url, user, proxy_url=proxy, tls_server_name="api.test")})
    assert (call["proxy"], call["login"], len(call["as"])) == ("proxy", f"Basic {encoded(b'me:p@ss')}", 6)
    assert seen({"config": kubeconfig(servers.dev.url, proxy_url=servers.tls_proxy.url)})["proxy"] == "tls"


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({}, {"proxy_url": "socks5://me:hunter2@127.0.0.1:0"}, "proxy-url names a socks5 proxy"),
        ({}, {"pinned_key": "hunter2"}, "pinned-key in the cluster 'main' is not supported"),
        ({"token-file": "hunter2"}, {}, "token-file in the user 'main' .* did you mean 'tokenFile'"),
        (plugin(timeout="hunter2"), {}, r"exec\.timeout in the user"),
        ({"token": ["hunter2"]}, {}, "token in the user 'main' must be text"),
        ({"token": "hunter2\nX-Other: 1"}, {}, "line break"),
        ({"auth-provider": {"name": "azure"}}, {}, "auth-provider azure is not supported"),
        (plugin(installHint="brew install it"), {}, "cannot run the exec plugin .*brew install it"),
    ],
)
def test_what_is_not_obeyed_is_refused_by_name(tmp_path, user, cluster, named):
    write_files(tmp_path, {"config": kubeconfig("https://127.0.0.1:0", user, **cluster)})
    with pytest.raises(UserError, match=named) as raised:
        CredentialSource(tmp_path / "config").load()
    assert "hunter2" not in str(raised.value)


def test_a_plugin_s_token_is_renewed_before_it_expires(seen, servers, tmp_path):
    expiry = (datetime.now(UTC) + timedelta(seconds=1000)).strftime("%Y-%m-%dT%H:%M:%SZ")
    seen({"config": kubeconfig(servers.dev.url, plugin({"token": "a", "expirationTimestamp": expiry}))})
    assert 700 < CredentialSource(tmp_path / "config").load().stale_at - time.monotonic() < 900


def test_no_edit_moves_a_running_process_to_another_cluster(servers, tmp_path):
    source = CredentialSource(write_files(tmp_path, {"config": kubeconfig(servers.dev.url)}) / "config")
    first = source.load()
    write_files(tmp_path, {"config": kubeconfig(servers.prod.url)})
    with pytest.raises(UserError, match="restart to use that cluster"):
        source.load(first)
