"""Run a kubeconfig's credential plugin, by client-go's protocol."""

import base64
import json
import os
import subprocess
import sys
from datetime import datetime
from typing import NamedTuple

from watchkeeper.kube.credentials.kubeconfig import Entry
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.support.errors import UserError

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_EXTENSION = "client.authentication.k8s.io/exec"
_SHARED_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_UNATTENDED_SECONDS = 300  # Every call waits for the plugin, so one that hangs must become an error.


class Issued(NamedTuple):
    token: str
    certificate: bytes
    key: bytes
    expires_at: float | None  # In seconds since the epoch.


def run_plugin(user: Entry, cluster: Entry) -> Issued:
    plugin = user.get("exec")
    version, command = plugin.get("apiVersion"), plugin.get("command")
    if version not in _VERSIONS:
        raise UserError(f"exec.apiVersion must be {' or '.join(_VERSIONS)}")
    if not command:
        raise UserError("exec.command is missing")
    interactive = _is_interactive(plugin.get("interactiveMode") or "IfAvailable")
    spec: Obj = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    variables = {each.get("name") or "": each.get("value") or "" for each in plugin.get("env") or ()}
    if "" in variables:
        raise UserError("each item of exec.env needs a name")
    request = json.dumps({"kind": "ExecCredential", "apiVersion": version, "spec": spec})
    try:
        ended = subprocess.run(
            [user.path(command) if os.sep in command else command, *(plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive or os.isatty(2) else subprocess.PIPE,  # It may show a login code.
            timeout=None if interactive else _UNATTENDED_SECONDS,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        hint = f" ({plugin['installHint'].strip()})" if plugin.get("installHint") else ""
        raise UserError(f"cannot run the exec plugin {command}: {error.strerror}{hint}") from error
    except subprocess.TimeoutExpired:
        raise UserError(f"the exec plugin {command} did not end in {_UNATTENDED_SECONDS} s") from None
    if ended.returncode:
        words = f": {ended.stderr.strip()}" if ended.stderr else ""
        raise UserError(f"the exec plugin {command} ended with status {ended.returncode}{words}")
    print(ended.stderr or "", end="", file=sys.stderr)
    return _parse(ended.stdout, version, f"the exec plugin {command}")


def _is_interactive(mode: str) -> bool:
    if mode not in ("Never", "IfAvailable", "Always"):
        raise UserError("exec.interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise UserError("exec.interactiveMode is Always, and standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Entry) -> Obj:
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions") or ()}
    info = {name: cluster.get(name) for name in _SHARED_FIELDS}
    info["certificate-authority-data"] = base64.b64encode(cluster.read("certificate-authority")).decode()
    return {name: value for name, value in info.items() if value} | {"config": extensions.get(_EXTENSION)}


def _parse(output: str, version: str, plugin: str) -> Issued:
    try:
        answer = load_documents(output, f"the output of {plugin}")[0]
        status, answered_version = answer["status"], answer["apiVersion"]
        expiry = status.get("expirationTimestamp")
        issued = Issued(
            (status.get("token") or "").strip(),
            (status.get("clientCertificateData") or "").encode(),
            (status.get("clientKeyData") or "").encode(),
            datetime.fromisoformat(expiry).timestamp() if expiry else None,
        )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{plugin} did not print an ExecCredential with a valid status") from error
    if answered_version != version:
        raise UserError(f"{plugin} answered in {answered_version}, and exec.apiVersion is {version}")
    if bool(issued.certificate) != bool(issued.key) or not (issued.token or issued.key):
        raise UserError(f"{plugin} must give a token, or a certificate with its key")
    return issued
