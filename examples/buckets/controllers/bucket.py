"""Keeps a bucket in a storage service for each Bucket resource."""

import logging
import os
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from prometheus_client import Counter

from watchkeeper import (
    AsyncClient,
    Column,
    Model,
    PermanentError,
    Resource,
    Waiting,
    daemon,
    health_check,
    lifespan,
    reconciler,
)

log = logging.getLogger(__name__)
CORRECTIONS = Counter("bucket_corrections", "Times that a bucket's settings were made to match its spec.")


class Spec(Model):
    versioning: bool = False
    """Whether old versions of objects are kept."""


class Status(Model):
    id: str | None = None
    """What the service calls the bucket."""


class Bucket(
    Resource[Spec, Status], api_version="storage.example.com/v1", columns=[Column("ID", ".status.id")]
):
    """A bucket in the storage service."""

    @property
    def tag(self) -> str:
        """It has no UID in it, so that a resource from a backup finds its bucket again."""
        return f"{self.namespace}/{self.name}"


@lifespan
async def service() -> AsyncIterator[aiohttp.ClientSession]:
    timeout = aiohttp.ClientTimeout(total=30)
    async with aiohttp.ClientSession(os.environ["STORAGE_URL"], timeout=timeout) as session:
        yield session


async def call(method: str, path: str, **options: Any) -> Any:
    async with service.value.request(method, path, raise_for_status=True, **options) as answer:
        return await answer.json()


async def find(bucket: Bucket) -> dict[str, Any] | None:
    """The tag is the proof: anyone who may edit the status can write another bucket's ID there."""
    tagged = await call("GET", "/buckets", params={"tag": bucket.tag})
    return next((each for each in tagged if bucket.status.id in (None, each["id"])), None)


@reconciler()
async def reconcile(bucket: Bucket, client: AsyncClient) -> None:
    if bucket.dry_run:
        return
    found = await find(bucket)
    if found is None and bucket.status.id:  # An empty bucket in its place would hide the loss.
        raise PermanentError(f"The bucket {bucket.status.id} is gone; for a new one, make this resource anew")
    if found is None:
        # The key covers a request that the service is still working on when the operator comes back.
        key = {"Idempotency-Key": bucket.uid}
        found = await call("POST", "/buckets", json={"tag": bucket.tag}, headers=key)
        log.info("Made a bucket", extra={"bucket": found["id"]})
    bucket.status.id = found["id"]
    await client.save_status(bucket)
    if found["versioning"] != bucket.spec.versioning:
        await call("PATCH", f"/buckets/{found['id']}", json={"versioning": bucket.spec.versioning})
        CORRECTIONS.inc()


@reconcile.finalizer("storage.example.com/bucket")
async def finalize(bucket: Bucket, client: AsyncClient) -> None:
    if (found := await find(bucket)) and found["objects"]:
        raise Waiting(f"The bucket {found['id']} still has objects; empty it", after=300)
    if found and not bucket.dry_run:
        await call("DELETE", f"/buckets/{found['id']}")


@daemon
async def follow_changes(client: AsyncClient) -> None:
    """The service sends a line with the tag of each bucket that changes."""
    for_ever = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
    async with service.value.get("/changes", raise_for_status=True, timeout=for_ever) as changes:
        await client.request_run(Bucket)  # Any of them may have changed while nobody was listening.
        async for line in changes.content:
            namespace, _, name = line.decode().strip().partition("/")
            await client.request_run(Bucket, name, namespace=namespace)
    raise ConnectionError("The service ended its stream of changes")


@health_check
async def service_answers() -> None:
    await call("GET", "/health")
