"""A blocking client for tests, bound to one namespace."""

import builtins
import copy
import functools
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from watchkeeper.kube.blocking import BlockingConnection
from watchkeeper.kube.client import Propagation
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref, has_condition
from watchkeeper.kube.yaml.documents import parse_objects, without_nulls
from watchkeeper.testing.waiting import DEFAULT_TIMEOUT, eventually

# "Deployment", "apps/v1/Deployment", or an object of the kind.
Kind = str | GVK | Obj


class Cluster:
    """Objects are plain dicts. A refusal raises ApiError, whose `status` is the HTTP code.

    A method that takes `target` and `name` takes either a kind and a name, or an object alone.
    """

    def __init__(self, kubeconfig: Path | None = None, namespace: str | None = None) -> None:
        # With a field manager of their own, a test's writes are someone else's to the operator.
        self._blocking = BlockingConnection(kubeconfig, field_manager="test")
        self._client, self._run = self._blocking.client, self._blocking.run
        self._kinds: dict[str, GVK] = {}
        self._created: builtins.list[Obj] = []
        self.namespace = namespace or self._blocking.connection.credentials.namespace or "default"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._blocking.close()

    def in_namespace(self, namespace: str) -> Self:
        """Return a view of another namespace, which must exist."""
        view = copy.copy(self)
        view.namespace = namespace
        return view

    def new_namespace(self, prefix: str = "test") -> Self:
        """Create a namespace whose name starts with `prefix`, and return a view of it."""
        stem = re.sub(r"[^a-z0-9]+", "-", prefix.lower())[:20].strip("-") or "test"
        name = f"{stem}-{secrets.token_hex(3)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return self.in_namespace(name)

    @contextmanager
    def isolated(self, prefix: str = "test") -> Iterator[Self]:
        """Yield a view of a new namespace, and afterwards delete what was created through it.

        Namespaces and CRDs stay, because deleting one costs the API server more than most tests do.
        """
        view = copy.copy(self)
        view._kinds, view._created = {}, []
        try:
            yield view.new_namespace(prefix)
        finally:
            stored_as = functools.cache(self._stored_as)
            for obj in reversed(view._created):
                if GVK.of(obj) not in (NAMESPACE, CRD):
                    with suppress(KubeError):
                        ref = Ref.of(obj)
                        ref = Ref(stored_as(ref.gvk), ref.namespace, ref.name)
                        self._run(self._client.delete(ref, uid=obj["metadata"].get("uid")))

    def get(self, target: Kind, name: str = "") -> Obj:
        return self._run(self._client.get(self._ref(target, name)))

    def find(self, target: Kind, name: str = "") -> Obj | None:
        return self._run(self._client.find(self._ref(target, name)))

    def list(self, kind: Kind, *, labels: str = "", fields: str = "") -> builtins.list[Obj]:
        return self._run(self._client.list(self._gvk(kind), self.namespace, labels=labels, fields=fields))

    def create(self, obj: Obj | str, *, dry_run: bool = False) -> Obj:
        """Create an object, given as a dict or as YAML. Of several YAML documents, return the last."""
        for each in self._prepare(obj):
            created = self._run(self._client.create(each, dry_run=dry_run))
            if not dry_run:
                self._created.append(created)
        return created

    def apply(self, obj: Obj | str) -> Obj:
        """Like `create`, by server-side apply."""
        for each in self._prepare(obj):
            is_new = self.find(each) is None
            applied = self._run(self._client.apply(without_nulls(each) if isinstance(obj, str) else each))
            if is_new:
                self._created.append(applied)
        return applied

    def replace(self, obj: Obj | str) -> Obj:
        [prepared] = self._prepare(obj)
        return self._run(self._client.replace(prepared))

    def patch(self, obj: Obj, patch: Obj | builtins.list[Obj]) -> Obj:
        """Send a dict as a merge patch, or a list as a JSON patch."""
        return self._run(self._client.patch(self._ref(obj), patch))

    def set_status(self, obj: Obj, status: Obj) -> Obj:
        """Merge into an object's status, as the kubelet or another controller would."""
        return self._run(self._client.patch(self._ref(obj), {"status": status}, subresource="status"))

    def delete(self, target: Kind, name: str = "", *, propagation: Propagation = "Background") -> bool:
        """Ask for deletion, without waiting for finalizers. Return whether the object was there."""
        return self._run(self._client.delete(self._ref(target, name), propagation=propagation))

    def wait_for(self, target: Kind, name: str = "", *, timeout: float = DEFAULT_TIMEOUT) -> Obj:
        """Return the object once it exists."""
        __tracebackhide__ = True
        return eventually(lambda: self.get(target, name), timeout)

    def wait_gone(self, target: Kind, name: str = "", *, timeout: float = DEFAULT_TIMEOUT) -> None:
        __tracebackhide__ = True

        def is_gone() -> None:
            if found := self.find(target, name):
                raise AssertionError(f"{Ref.of(found)} is still there: {found['metadata']}")

        eventually(is_gone, timeout)

    def wait_condition(
        self, obj: Obj, type: str, status: str = "True", *, timeout: float = DEFAULT_TIMEOUT
    ) -> Obj:
        """Return the object once it has the condition, and not just from an older generation."""
        __tracebackhide__ = True

        def check() -> Obj:
            live = self.get(obj)
            if not has_condition(live, type, status):
                generation, reported = live["metadata"].get("generation"), live.get("status") or {}
                raise AssertionError(
                    f"{Ref.of(live)} is not {type}={status} at generation {generation}; status: {reported}"
                )
            return live

        return eventually(check, timeout)

    def wait_ready(self, obj: Obj, *, timeout: float = DEFAULT_TIMEOUT) -> Obj:
        """Return the object once the last run of its current generation has succeeded."""
        __tracebackhide__ = True
        return self.wait_condition(obj, "Ready", timeout=timeout)

    def events(self, obj: Obj) -> builtins.list[Obj]:
        """Return the Kubernetes Events about an object that was read from the cluster."""
        return self.in_namespace("").list("Event", fields=f"involvedObject.uid={obj['metadata']['uid']}")

    def _stored_as(self, gvk: GVK) -> GVK:
        """Return the version through which to delete.

        An object with a finalizer is written back, and in any other version it would lose fields once the
        operator has gone with its conversion webhook.
        """
        if "." in gvk.group:  # Every CRD's group has a dot.
            with suppress(KubeError):
                plural = self._run(self._client.discovery.resource(gvk)).plural
                for version in self.get(CRD, f"{plural}.{gvk.group}")["spec"]["versions"]:
                    if version["storage"] and version["served"]:
                        return GVK(gvk.group, version["name"], gvk.kind)
        return gvk

    def _prepare(self, given: Obj | str) -> builtins.list[Obj]:
        objects = parse_objects(given, "the YAML text") if isinstance(given, str) else [given]
        if not objects:
            raise ValueError("the YAML text holds no object")
        self._kinds.update({obj["kind"]: GVK.of(obj) for obj in objects})
        return [obj | {"metadata": {"namespace": self.namespace} | obj["metadata"]} for obj in objects]

    def _ref(self, target: Kind, name: str = "") -> Ref:
        meta = target["metadata"] if isinstance(target, dict) else {}
        return Ref(self._gvk(target), meta.get("namespace") or self.namespace, name or meta.get("name", ""))

    def _gvk(self, kind: Kind) -> GVK:
        if not isinstance(kind, str):
            return GVK.of(kind) if isinstance(kind, dict) else kind
        if "/" in kind:
            return GVK.parse(*kind.rsplit("/", 1))
        if kind not in self._kinds:
            self._kinds[kind] = self._run(self._client.discovery.exact_kind(kind))
        return self._kinds[kind]
