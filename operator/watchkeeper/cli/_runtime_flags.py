"""The flags that `run` and `up local` share: those of operator-sdk 0.x and 1.x, and our own."""

import logging
from pathlib import Path

import click

from watchkeeper.cli._options import FILE, cluster_options, duration, path_options, shown, switch, together

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_TIME_ENCODINGS = ("rfc3339", "rfc3339nano", "iso8601", "epoch", "millis", "nanos")


def address(text: str) -> tuple[str, int] | tuple[()]:
    """Parse `[HOST]:PORT`. `0`, which turns a server off, gives an empty tuple."""
    if text in ("0", ""):
        return ()
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{text!r} is not an address; give :PORT or HOST:PORT, or 0 for none")
    return host.strip("[]"), int(port)


def level(text: str) -> int:
    if text.isdecimal():
        return logging.DEBUG if int(text) else logging.INFO
    if (found := (_LEVELS | {"panic": logging.CRITICAL}).get(text.lower())) is None:
        raise ValueError(f"{text!r} is not a level; use {', '.join(_LEVELS)}, panic or a number")
    return found


def _choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


_POSITIVE = click.IntRange(min=1)
_option = click.option

runtime_flags = together(
    shown("--watches-file", type=FILE, default="watches.yaml", help="What to watch."),
    cluster_options,
    _option(
        "--namespace", "--watch-namespace", "-n", help="Comma-separated; '' is all. Beats WATCH_NAMESPACE."
    ),
    _option(
        "--reconcile-period", type=duration, help="Time between re-checks. [default: 10h; 1m for charts]"
    ),
    _option(
        "--max-concurrent-reconciles", type=_POSITIVE, help="Runs at once for each kind. [default: by CPUs]"
    ),
    _option(
        "--max-concurrent-runs", type=_POSITIVE, help="Runs at once in all. [default: by CPUs and memory]"
    ),
    shown("--graceful-shutdown-timeout", type=duration, default="30s", help="Time for runs to finish."),
    switch("--inject-owner-ref", default=True, help="Own and watch what runs create. [default: true]"),
    shown("--run-history", type=click.IntRange(0, 20), default=5, help="Runs kept on each resource."),
    _option("--proxy-port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]"),
    shown("--engine", type=_choice("fast", "stock"), default="fast", help="How Ansible is launched."),
    shown("--ansible-verbosity", type=click.IntRange(0, 7), default=2),
    path_options,
    _option("--ansible-args", default="", help="More arguments for ansible-playbook."),
    shown("--ansible-log-events", type=_choice("tasks", "everything", "nothing"), default="tasks"),
    switch("--suppress-override-values", default=False, help="Keep Helm's overrideValues out of Events."),
    _option("--health-probe-bind-address", type=address, help="[default: :6789; helm-operator :8081]"),
    _option("--metrics-bind-address", type=address, help="0 for none. [default: :8443; helm-operator :8080]"),
    switch("--metrics-secure", default=False, help="Serve metrics over TLS."),
    switch("--metrics-require-rbac", default=False, help="Serve metrics only to callers that RBAC allows."),
    switch("--sharded", default=False, help="Divide the resources among the replicas."),
    _option("--webhook-port", type=click.IntRange(-1, 65535), help="-1 for no webhooks. [default: 9443]"),
    _option("--webhook-host", default="", help="The address to serve them on. [default: all]"),
    _option(
        "--webhook-cert-path",
        type=click.Path(path_type=Path, file_okay=False),
        help="The certificate's folder. [default: $TMPDIR/k8s-webhook-server/serving-certs]",
    ),
    shown("--webhook-cert-name", default="tls.crt"),
    shown("--webhook-cert-key", default="tls.key"),
    _option(
        "--webhook-managed-certs", metavar="PROJECT", help="Make and renew the certificate, in a Secret."
    ),
    switch("--register-conversion", default=False, help="In `up local`, also outside the sandbox."),
    switch("--leader-elect", help="Let one replica at a time reconcile."),
    _option(
        "--leader-election-id", envvar="OPERATOR_NAME", help="The Lease's name. [default: OPERATOR_NAME]"
    ),
    _option("--leader-election-namespace", help="The Lease's namespace. [default: the pod's]"),
    shown("--leader-elect-lease-duration", type=duration, default="15s"),
    shown("--leader-elect-renew-deadline", type=duration, default="10s"),
    switch("--zap-devel", default=False, help="Debug logs, for a person."),
    _option("--zap-encoder", type=_choice("json", "console"), help="[default: json; console in `up local`]"),
    _option("--zap-log-level", "--zap-level", type=level, help="debug, info, warn or error. [default: info]"),
    shown("--zap-stacktrace-level", type=level, default="error"),
    shown("--zap-time-encoding", type=_choice(*_TIME_ENCODINGS), default="rfc3339"),
    # Old spellings.
    _option("--max-workers", type=_POSITIVE, hidden=True),
    _option("--metrics-addr", type=address, hidden=True),
    switch("--enable-leader-election", hidden=True),
    # Accepted so that upstream's manifests work; here they have nothing to change.
    _option("--leader-elect-resource-lock", hidden=True, expose_value=False),
    switch("--enable-http2", hidden=True, expose_value=False),
    switch("--zap-sample", hidden=True, expose_value=False),
)
