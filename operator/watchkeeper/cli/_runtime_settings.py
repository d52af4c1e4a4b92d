"""From the runtime's flags to its settings."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from watchkeeper.backends.provider import BackendSettings
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.kube.leases import Timing
from watchkeeper.manager.settings import LOOPBACK, Address, ElectionSettings, Settings, WebhookSettings
from watchkeeper.support.errors import UserError
from watchkeeper.support.logs import LogSettings

Flags = Mapping[str, Any]

_PERIODS = {"ansible-operator": 36_000.0, "helm-operator": 60.0}  # Upstream's defaults, for every entry.


def log_settings(flags: Flags, *, local: bool) -> LogSettings:
    encoder = flags["zap_encoder"] or ("console" if local or flags["zap_devel"] else "json")
    level = flags["zap_log_level"] or (logging.DEBUG if flags["zap_devel"] else logging.INFO)
    return LogSettings(encoder == "console", level, flags["zap_stacktrace_level"], flags["zap_time_encoding"])


def chosen_namespaces(flags: Flags) -> tuple[str, ...] | None:
    """Return an empty tuple for all namespaces, and None if neither the flag nor the variable is set."""
    text = os.environ.get("WATCH_NAMESPACE") if flags["namespace"] is None else flags["namespace"]
    if text is None:
        return None
    names = tuple(dict.fromkeys(name for part in text.split(",") if (name := part.strip())))
    if bad := [name for name in names if not DNS_1123_LABEL.fullmatch(name)]:
        raise UserError(
            f"{bad[0]!r} is not a namespace's name; give --namespace or WATCH_NAMESPACE "
            "names separated by commas, or an empty value for all"
        )
    return names


def settings(flags: Flags, program: str | None, *, local: bool) -> Settings:
    if flags["metrics_require_rbac"] and not flags["metrics_secure"]:
        raise UserError("--metrics-require-rbac would have tokens sent in the clear; add --metrics-secure")
    health_port, metrics_port = (8081, 8080) if program == "helm-operator" else (6789, 8443)
    period = flags["reconcile_period"]
    return Settings(
        watches_file=flags["watches_file"],
        credentials=CredentialSource(flags["kubeconfig"], flags["context"]),
        namespaces=chosen_namespaces(flags) or (),
        reconcile_period=_PERIODS.get(program or "") if period is None else period,
        max_concurrent_reconciles=_either(flags, "max_concurrent_reconciles", "max_workers"),
        max_concurrent_runs=flags["max_concurrent_runs"],
        inject_owner_ref=flags["inject_owner_ref"],
        run_history=flags["run_history"],
        shutdown_grace=flags["graceful_shutdown_timeout"],
        backends=BackendSettings(
            engine=flags["engine"],
            ansible_verbosity=flags["ansible_verbosity"],
            ansible_args=flags["ansible_args"],
            ansible_log_events=flags["ansible_log_events"],
            ansible_roles_path=flags["ansible_roles_path"] or None,
            ansible_collections_path=flags["ansible_collections_path"] or None,
            suppress_override_values=flags["suppress_override_values"],
            logs_for_people=log_settings(flags, local=local).for_people,
        ),
        proxy_port=flags["proxy_port"],
        health_address=_address(flags["health_probe_bind_address"], health_port, local),
        metrics_address=_address(_either(flags, "metrics_bind_address", "metrics_addr"), metrics_port, local),
        metrics_secure=flags["metrics_secure"],
        metrics_require_rbac=flags["metrics_require_rbac"],
        election=_election(flags),
        webhooks=_webhooks(flags, local),
    )


def _either(flags: Flags, new: str, old: str) -> Any:
    if flags[new] is not None and flags[old] is not None:
        raise UserError(f"--{old} is the old name of --{new}; give only one".replace("_", "-"))
    return flags[old] if flags[new] is None else flags[new]


def _address(given: tuple[str, int] | tuple[()] | None, default_port: int, local: bool) -> Address | None:
    if given is None:
        given = "", 0 if local else default_port  # Free ports, since a person may run several operators.
    if not given:
        return None
    return Address(given[0] or (LOOPBACK if local else ""), given[1])


def _webhooks(flags: Flags, local: bool) -> WebhookSettings:
    if flags["webhook_cert_path"] and flags["webhook_managed_certs"]:
        raise UserError("--webhook-cert-path and --webhook-managed-certs each give a certificate; keep one")
    port = (0 if local else 9443) if flags["webhook_port"] is None else flags["webhook_port"]
    return WebhookSettings(
        host=flags["webhook_host"] or (LOOPBACK if local else ""),
        port=None if port < 0 else port,
        cert_path=flags["webhook_cert_path"],
        cert_name=flags["webhook_cert_name"],
        cert_key=flags["webhook_cert_key"],
        managed_certs=flags["webhook_managed_certs"],
        register_conversion=flags["register_conversion"],
    )


def _election(flags: Flags) -> ElectionSettings | None:
    if not _either(flags, "leader_elect", "enable_leader_election") and not flags["sharded"]:
        return None
    if not flags["leader_election_id"]:
        raise UserError("--leader-elect and --sharded need a name for their Lease; give --leader-election-id")
    timing = Timing(flags["leader_elect_lease_duration"], flags["leader_elect_renew_deadline"])
    if not 0 < timing.renew_deadline < timing.duration:
        raise UserError(
            "--leader-elect-renew-deadline must be above 0 and below --leader-elect-lease-duration, "
            "or two replicas could act at once"
        )
    namespace = flags["leader_election_namespace"] or None
    return ElectionSettings(flags["leader_election_id"], namespace, timing, flags["sharded"])
