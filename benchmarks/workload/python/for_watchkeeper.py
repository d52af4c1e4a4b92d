"""Each Note owns a ConfigMap with its text, and names it in its status."""

from watchkeeper import Client, Model, Resource


class Spec(Model):
    text: str


class Status(Model):
    config_map: str | None = None


class Note(Resource[Spec, Status]):
    pass


def reconcile(note: Note, client: Client) -> None:
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": note.name}}
    client.apply(head | {"data": {"text": note.spec.text}})
    note.status.config_map = note.name
