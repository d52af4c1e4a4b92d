"""The API for our modules, through kubernetes.core's client, whose connection and discovery tasks share."""

from ansible_collections.kubernetes.core.plugins.module_utils.args_common import AUTH_ARG_SPEC
from kubernetes.dynamic.exceptions import DynamicApiError, ResourceNotFoundError, ResourceNotUniqueError

try:
    from ansible_collections.kubernetes.core.plugins.module_utils.k8s.client import get_api_client
except ImportError:  # Before kubernetes.core 2.4.
    from ansible_collections.kubernetes.core.plugins.module_utils.common import get_api_client

MERGE_PATCH = "application/merge-patch+json"
_TRIES = 8


def with_auth(argument_spec):
    return {**AUTH_ARG_SPEC, **argument_spec}


def plain(_client, body):
    """A serializer that leaves an answer as the dict that it is."""
    return body


def connect(module):
    """Return a dynamic client."""
    given = {name: module.params[name] for name in AUTH_ARG_SPEC if module.params.get(name) is not None}
    client = get_api_client(**given)
    return client if hasattr(client, "request") else client.client


def find_resource(client, kind, api_version):
    """Find a kind by any of the names that kubectl takes, or return None."""
    where = {"api_version": api_version, **({"prefix": "api"} if api_version == "v1" else {})}
    for name in ({"kind": kind}, {"name": kind}, {"singular_name": kind}, {"short_names": [kind]}):
        try:
            return client.resources.get(**where, **name)
        except (ResourceNotFoundError, ResourceNotUniqueError):
            continue
    return None


def finish(module, what, attempt):
    """End the module with what `attempt` returns. After a conflict it is called again, to read afresh."""
    for tries_left in reversed(range(_TRIES)):
        try:
            result, changed = attempt()
        except DynamicApiError as error:
            if error.status == 409 and tries_left:
                continue
            body = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
            details = {"status": error.status, "reason": error.reason, "body": body}
            module.fail_json(msg=f"Failed to {what}: {error.summary()}", error=details)
        module.exit_json(result=result, changed=changed)
