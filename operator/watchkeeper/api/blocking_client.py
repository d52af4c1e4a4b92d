"""The client of a plain function."""

import builtins
from collections.abc import Mapping
from typing import Any, overload

from watchkeeper.api.client import AsyncClient, Labels, Patch
from watchkeeper.api.indexes import Index, Item
from watchkeeper.api.run_control import RunControl
from watchkeeper.api.subresources import Subresources
from watchkeeper.api.targets import Plain, T, blocking
from watchkeeper.kube.client import Propagation
from watchkeeper.kube.objects import Obj


class Client(RunControl, Subresources):
    """The same as AsyncClient, with calls that block."""

    _client: AsyncClient

    def __init__(self, client: AsyncClient) -> None:
        self._client = client  # Its channel blocks, so that its coroutines never suspend.

    @overload
    def get(
        self, target: Plain, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Obj: ...
    @overload
    def get(
        self, target: type[T] | T, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> T: ...
    def get(self, target: Any, name: str = "", *, namespace: str | None = None, cached: bool = False) -> Any:
        return blocking(self._client.get(target, name, namespace=namespace, cached=cached))

    @overload
    def find(
        self, target: Plain, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Obj | None: ...
    @overload
    def find(
        self, target: type[T] | T, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> T | None: ...
    def find(self, target: Any, name: str = "", *, namespace: str | None = None, cached: bool = False) -> Any:
        return blocking(self._client.find(target, name, namespace=namespace, cached=cached))

    @overload
    def list(
        self,
        kind: str,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[Obj]: ...
    @overload
    def list(
        self,
        kind: type[T],
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[T]: ...
    def list(
        self,
        kind: Any,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[Any]:
        return blocking(
            self._client.list(kind, namespace=namespace, labels=labels, fields=fields, cached=cached)
        )

    def lookup(self, index: Index[Item], key: str, *, namespace: str | None = None) -> builtins.list[Item]:
        return blocking(self._client._lookup(index, key, namespace, may_suspend=False))

    @overload
    def create(self, obj: Mapping[str, Any]) -> Obj: ...
    @overload
    def create(self, obj: T) -> T: ...
    def create(self, obj: Any) -> Any:
        return blocking(self._client.create(obj))

    @overload
    def apply(self, obj: Mapping[str, Any], *, force: bool = True, field_manager: str = "") -> Obj: ...
    @overload
    def apply(self, obj: T, *, force: bool = True, field_manager: str = "") -> T: ...
    def apply(self, obj: Any, *, force: bool = True, field_manager: str = "") -> Any:
        return blocking(self._client.apply(obj, force=force, field_manager=field_manager))

    @overload
    def patch(
        self,
        target: Plain,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> Obj: ...
    @overload
    def patch(
        self,
        target: type[T] | T,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> T: ...
    def patch(
        self,
        target: Any,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> Any:
        return blocking(
            self._client.patch(
                target, patch, name=name, namespace=namespace, subresource=subresource, strategic=strategic
            )
        )

    def delete(
        self,
        target: Plain | type[T] | T,
        name: str = "",
        *,
        namespace: str | None = None,
        propagation: Propagation = "Background",
    ) -> bool:
        return blocking(self._client.delete(target, name, namespace=namespace, propagation=propagation))
