"""Copies a Secret that is on offer to the namespaces whose labels accept it."""

from typing import Any

from watchkeeper import ApiError, Client, PermanentError, Resource, TemporaryError, index, reconciler

Object = dict[str, Any]

DOMAIN = "copier.example.com"
OFFER = f"{DOMAIN}/offer"
COPIED_FROM, COPIED_TO = f"{DOMAIN}/copied-from", f"{DOMAIN}/copied-to"


@index("Secret")
def by_accepting_label(secret: Object) -> str | None:
    """The label names the source's namespace, so that no other can slip in a Secret under the same offer."""
    metadata = secret["metadata"]
    offer = metadata.get("labels", {}).get(OFFER)
    return f"{metadata['namespace']}.{DOMAIN}/{offer}" if offer else None


@index("Secret")
def by_source(secret: Object) -> str | None:
    """A copy names its own place too, so that someone's duplicate of it doesn't count as one."""
    notes = secret["metadata"].get("annotations", {})
    return notes.get(COPIED_FROM) if notes.get(COPIED_TO) == place_of(secret) else None


@reconciler(manages=["Secret"])
def reconcile(source: Resource, client: Client) -> None:
    if source.raw["type"] == "kubernetes.io/service-account-token":
        keep_only(set(), source, client)
        raise PermanentError("A service account's token works only in its own namespace")
    label = by_accepting_label(source.raw)
    accepting = client.list("Namespace", labels=f"{label}=true", cached=True) if label else []
    wanted = {each["metadata"]["name"] for each in accepting if each["status"]["phase"] == "Active"}
    keep_only(wanted, source, client)

    refusals = []
    for namespace in sorted(wanted - {source.namespace}):
        try:
            copy_to(namespace, source, client)
        except ApiError as error:  # One namespace's quota or policy must not hold up the others.
            refusals.append(f"{namespace}: {error}")
    if refusals:
        raise TemporaryError(f"Cannot copy to {'; '.join(refusals)}")


@reconcile.finalizer(f"{DOMAIN}/copies")
def finalize(source: Resource, client: Client) -> None:
    """This runs when the source is deleted, and when it loses its label."""
    keep_only(set(), source, client)


@reconcile.trigger("Namespace")
def sources_for(namespace: Object, client: Client) -> list[tuple[str, str]]:
    labels = namespace["metadata"].get("labels", {})
    sources = (each for label in labels for each in client.lookup(by_accepting_label, label, namespace=""))
    return [(each["metadata"]["namespace"], each["metadata"]["name"]) for each in sources]


def copy_to(namespace: str, source: Resource, client: Client) -> None:
    origin, data = place_of(source.raw), source.raw.get("data", {})
    # Read by name, it is followed: the source runs again when it is edited, or goes.
    found = client.find("Secret", source.name, namespace=namespace, cached=True)
    if found is None:
        notes = {COPIED_FROM: origin, COPIED_TO: f"{namespace}/{source.name}"}
        metadata = {"name": source.name, "namespace": namespace, "annotations": notes}
        head = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        client.create(head | {"type": source.raw["type"], "data": data})  # Unlike apply, it never overwrites.
    elif by_source(found) != origin:
        source.record_event("NameTaken", f"{place_of(found)} is not a copy, and stays", warning=True)
    elif found.get("data", {}) != data:
        # With the version, the patch is refused if the Secret is no longer the one that was checked.
        checked = {"resourceVersion": found["metadata"]["resourceVersion"]}
        client.patch(found, {"metadata": checked, "data": dict.fromkeys(found.get("data", {})) | data})


def keep_only(namespaces: set[str], source: Resource, client: Client) -> None:
    """Delete the other copies. Each is found by its own annotations, so a crash can't lose track of one."""
    origin = place_of(source.raw)
    for copy in client.lookup(by_source, origin, namespace=""):
        if copy["metadata"]["namespace"] not in namespaces:
            live = client.find(copy)  # A deletion can't be undone, so it doesn't rest on the cache.
            if live and by_source(live) == origin:
                client.delete(live)


def place_of(secret: Object) -> str:
    return f"{secret['metadata']['namespace']}/{secret['metadata']['name']}"
