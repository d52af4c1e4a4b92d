"""What mypy makes of a handler that uses the public API."""

import subprocess
import sys

import pytest

TYPED_USE = """
from collections.abc import AsyncIterator, Iterator
from typing import Any, assert_type
from kubernetes.client import V1Secret
from watchkeeper import AsyncClient, Client, Model, Requeue, Resource, reconciler
from watchkeeper import daemon, health_check, index, lifespan
from watchkeeper import Misspelt  # type: ignore[attr-defined]

class Spec(Model):
    size: int = 1

class App(Resource[Spec], scope="Cluster"): ...
class Bad(Resource[Spec], scope="Global"): ...  # type: ignore[arg-type]

@reconciler(manages=["Pod", V1Secret, App])
async def reconcile(app: App, client: AsyncClient) -> Requeue | None:
    assert_type(app.spec.size, int)
    assert_type(app.status, dict[str, Any])
    assert_type(await client.get("Pod", "a"), dict[str, Any])
    assert_type(await client.find(V1Secret, "a"), V1Secret | None)
    assert_type(await client.list(App), list[App])
    return Requeue(after=1)

@reconcile.finalizer("a.io/b")
def finalize(app: App, client: Client) -> None:
    assert_type(client.apply(V1Secret()), V1Secret)
    assert_type(client.delete("Pod", "a"), bool)

@lifespan
async def pool() -> AsyncIterator[int]:
    yield 1

@lifespan
def plain_pool() -> Iterator[str]:
    yield "a"

@index(App)
def by_size(app: App) -> str:
    return str(app.spec.size)

@reconcile.daemon
def follow(app: App, client: Client) -> None:
    assert_type((pool.value, plain_pool.value), tuple[int, str])
    assert_type(client.lookup(by_size, "1"), list[App])
    pool.valeu  # type: ignore[attr-defined]
    client.request_run(app)

@daemon
async def follow_all(client: AsyncClient) -> None:
    await client.request_run(App)

@health_check(liveness=True)
async def is_alive() -> bool:
    return True

@reconcile.predicate
def matters(old: App, new: App) -> bool:
    return old.spec != new.spec

@reconciler()  # type: ignore[type-var]
def returns_a_status(app: Resource, client: Client) -> dict[str, int]:
    return {}
"""


@pytest.mark.slow
def test_users_code_is_checked_by_mypy(tmp_path):
    (tmp_path / "use.py").write_text(TYPED_USE)
    command = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
