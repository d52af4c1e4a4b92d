"""Myapp's older version, which myapp_webhooks.py converts to and from v1."""

from pydantic import Field

from watchkeeper import Model, Resource


class Container(Model):
    image: str = Field(min_length=1, description="The container image to run.")


class Spec(Model):
    container: Container
    size: int = Field(default=1, ge=0, description="How many pods to run.")
    environment: str | None = Field(default=None, description="Can't be changed. By default, by namespace.")


class Myapp(Resource[Spec], api_version="apps.example.com/v1alpha1"):
    """An application that runs as one Deployment."""
