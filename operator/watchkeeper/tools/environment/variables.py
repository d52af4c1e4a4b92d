"""Which of the pod's variables a local run gets."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from watchkeeper.project.dockerfile import HOMES

WATCH_NAMESPACE = "WATCH_NAMESPACE"

# These choose a cluster, an identity or a route, or describe the container. Here they would mislead.
_OF_THE_CONTAINER = re.compile(
    r"KUBECONFIG|KUBERNETES_(SERVICE_|PORT|MASTER).*|K8S_AUTH_.*|HELM_KUBE.*|KUBE_CONFIG_PATH"
    # A kubeconfig's exec plugin logs in with these.
    r"|AWS_(PROFILE|ROLE_ARN|ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|.*_FILE)"
    r"|GOOGLE_APPLICATION_CREDENTIALS|CLOUDSDK_.*|AZURE_(CLIENT|TENANT|FEDERATED)_.*|AAD_.*"
    r"|(?i:(HTTPS?|ALL|NO)_PROXY)|OTEL_.*"
    r"|HOME|PATH|USER|TMPDIR|VIRTUAL_ENV|PYTHONHOME|(LD|XDG|PIP|UV|WATCHKEEPER)_.*|KUBEBUILDER_ASSETS"
)
# These suit a cluster's log. Here the command's own flags say how much is shown.
_FOR_LOGS = re.compile(r"ANSIBLE_(DEBUG_LOGS|FORCE_COLOR|VERBOSITY.*)")
# Programs open the paths in these, so one that only the image has would stop them.
_OPENED = re.compile(r"(ANSIBLE|HELM|SSL_CERT)_.*|PYTHON.*|.*_CA_BUNDLE")
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")


def filled_in(value: str, environ: Mapping[str, str]) -> str:
    """Replace `${NAME}` where the user has set NAME, as a Makefile's envsubst would before it deploys."""
    return _PLACEHOLDER.sub(lambda found: environ.get(found[1], found[0]), value)


def has_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value)) or value.startswith("REPLACE_")


def for_this_machine(
    variables: Mapping[str, str], local_path: Callable[[str], Path | None]
) -> dict[str, str]:
    """`local_path` gives the project's copy of a path in the image."""
    found = {}
    for name, value in variables.items():
        is_legal = re.fullmatch(r"[^=\0]+", name) and "\0" not in value
        if not is_legal or _OF_THE_CONTAINER.fullmatch(name) or _FOR_LOGS.fullmatch(name):
            continue
        if _OPENED.fullmatch(name) and value.startswith("/"):
            if paths := list(filter(None, map(local_path, value.split(":")))):
                found[name] = ":".join(map(str, paths))
        else:
            found[name] = str(local_path(value) or value) if value.startswith(HOMES) else value
    return found
