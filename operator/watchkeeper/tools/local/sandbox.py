"""Prepares a sandbox for a project, for `up local --sandbox`, `test` and `rbac`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.objects import Obj
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.environment import confined

Login = Callable[[Sandbox], Path]  # Sets up the operator's account, and returns its kubeconfig.


@contextmanager
def prepared(
    sandbox: Sandbox,
    prerequisites: Sequence[Obj],
    crds: Sequence[Obj],
    namespaces: Sequence[str],
    login: Login | None = None,
) -> Iterator[CredentialSource]:
    """Start the sandbox with these objects and namespaces, and confine this process's environment to it.

    Yield the operator's credentials, which are the administrator's unless there is a `login`.
    """
    with sandbox:
        for name in namespaces:
            sandbox.ensure_namespace(name)
            sandbox.service_account_token(name, "default")  # No Pod is admitted until the account exists.
        sandbox.install(prerequisites, crds, namespaces)
        kubeconfig = login(sandbox) if login else sandbox.kubeconfig
        with confined(kubeconfig):
            yield CredentialSource(kubeconfig)
