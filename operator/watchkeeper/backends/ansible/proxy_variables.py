"""Keeps a run's calls to our own proxy away from the HTTP proxy that the environment names."""

from collections.abc import Mapping

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "k8s_auth_proxy")
# The WebSocket client behind `k8s_exec` and `k8s_cp` can't match a port, so the entry has none.
_OURS = "127.0.0.1"


def exempting_our_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to set. Programs differ in which spelling wins, so each one in use is extended."""
    given = {name: value for name, value in environ.items() if value.strip()}
    if not any(name.lower() in _PROXIES for name in given):
        return {}
    lists = {name: value for name, value in given.items() if name.lower() == "no_proxy"}
    if not lists.keys() & {"no_proxy", "NO_PROXY"}:
        lists["NO_PROXY"] = next(iter(lists.values()), "")
    if "no_proxy" in environ:  # Even when empty, it hides NO_PROXY from Python.
        lists.setdefault("no_proxy", lists.get("NO_PROXY", ""))
    if own := given.get("K8S_AUTH_NO_PROXY"):
        lists["K8S_AUTH_NO_PROXY"] = own
    return {
        name: hosts if hosts.strip() == "*" else f"{hosts},{_OURS}".lstrip(",")
        for name, hosts in lists.items()
    }
