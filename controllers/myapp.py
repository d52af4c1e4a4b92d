"""Myapp. After editing its models or permissions, run `operator generate manifests`."""

from pydantic import Field

from controllers import myapp_v1alpha1
from watchkeeper import AsyncClient, Column, Model, Resource, Scale, reconciler


class Spec(Model):
    image: str = Field(min_length=1, description="The container image to run.")
    replicas: int = Field(default=1, ge=0, description="How many pods to run.")
    environment: str | None = Field(default=None, description="Can't be changed. By default, by namespace.")


class Status(Model):
    ready_replicas: int = Field(default=0, description="How many pods are ready.")


class Myapp(
    Resource[Spec, Status],
    api_version="apps.example.com/v1",
    storage=True,
    other_versions=[myapp_v1alpha1.Myapp],
    columns=[Column("Wanted", ".spec.replicas"), Column("Pods", ".status.readyReplicas")],
    scale=Scale(status=".status.readyReplicas"),
):
    """An application that runs as one Deployment."""


@reconciler(manages=["Deployment"], child_status=["Deployment"])
async def reconcile(app: Myapp, client: AsyncClient) -> None:
    labels = {"app.kubernetes.io/name": "myapp", "app.kubernetes.io/instance": app.name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": app.spec.image}]}}
    spec = {"replicas": app.spec.replicas, "selector": {"matchLabels": labels}, "template": pod}
    deployment = await client.apply(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app.name}, "spec": spec}
    )
    app.status.ready_replicas = deployment["status"].get("readyReplicas", 0)
