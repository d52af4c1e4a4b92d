"""Works out from a call and its answer which objects the run touched. No I/O."""

from typing import Any

from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import Obj, Ref, version_of
from watchkeeper.kube.transport import Request
from watchkeeper.proxy import bodies
from watchkeeper.proxy.ledger import Action, Ledger, Listing, Query, Sighting
from watchkeeper.proxy.ownership import Owner
from watchkeeper.proxy.target import Target

WRITES = ("create", "update", "patch")


def record_objects(
    ledger: Ledger,
    owner: Owner | None,
    request: Request,
    target: Target,
    resource: ApiResource,
    content: Obj | None,
    status: int,
) -> None:
    """`content` is None for an object that was not found."""

    def record(action: Action, name: str, obj: Obj | None, *, whole: bool = True) -> None:
        metadata = obj["metadata"] if obj else {}
        ref = Ref(resource.gvk, metadata.get("namespace") or target.namespace, name)
        version, uid = version_of(obj) if obj else 0, metadata.get("uid", "")
        created = status == 201 and not target.subresource
        ledger.record(Sighting(action, resource, ref, obj if whole else None, version, uid, created))

    if content is None:
        record(Action.READ, target.name, None)
    elif content.get("kind") == f"{resource.gvk.kind}List":
        selected = name_selected_by(request)
        for item in content.get("items") or ():
            item["apiVersion"], item["kind"] = resource.gvk.api_version, resource.gvk.kind
            if target.verb == "deletecollection":
                record(Action.DELETED, item["metadata"]["name"], item, whole=False)
            elif selected:
                record(Action.READ, item["metadata"]["name"], item)
            elif owner and (owner.owns(item) or owner.has_lost(item)):
                record(Action.LISTED, item["metadata"]["name"], item)
        if not content.get("items") and target.verb == "list" and selected:
            record(Action.READ, selected, None)
    elif target.verb == "delete":
        # The answer is the object while finalizers hold it, and else a Status.
        details = content.get("details") if content.get("kind") == "Status" else content.get("metadata")
        record(Action.DELETED, target.name, {"metadata": details or {}}, whole=False)
    elif bodies.is_object(content) and (name := content["metadata"].get("name")):
        whole = content.get("kind") == resource.gvk.kind
        if target.verb in WRITES and version_of(content):
            record(Action.WROTE, name, content, whole=whole)
        elif whole:
            record(Action.WROTE if target.verb in WRITES else Action.READ, name, content)


def record_list(
    ledger: Ledger, request: Request, target: Target, resource: ApiResource, content: Any
) -> None:
    """Note what a list showed, in any form, for a run that may come to wait. So does a get of a Table."""
    if target.verb not in ("get", "list") or (listed := _listed_in(content)) is None:
        return
    params, version = request.params, version_of({"metadata": content.get("metadata") or {}})
    fields = f"metadata.name={target.name}" if target.name else params.get("fieldSelector", "")
    namespace = target.namespace if resource.namespaced else ""
    query = Query(resource.gvk, namespace, "", params.get("labelSelector", ""), fields)
    listing = ledger.lists.setdefault(query, Listing(version, set()))
    # A page shows only a part of a list, and so does a lookup in an index.
    names = ((item["metadata"].get("namespace") or "", item["metadata"].get("name")) for item in listed)
    listing.refs.update(Ref(resource.gvk, *place) for place in names)


def record_mentions(ledger: Ledger, owner: Owner, request: Request, target: Target, content: Any) -> None:
    """Note what a list or a watch showed, in any form. Where that can't be seen, it may be anything."""
    listed = _listed_in(content)
    if listed is None:
        ledger.mention(target, target.namespace, name_selected_by(request))
    for item in filter(owner.owns, listed or ()):
        ledger.mention(target, item["metadata"].get("namespace") or "", item["metadata"].get("name") or "")


def with_created_name(request: Request, target: Target) -> Target:
    """Name the object of a `create`, which is in the body and not in the path."""
    obj: Any = None if target.name else bodies.decode(request.body, request.media_type)
    return target._replace(name=str(obj["metadata"].get("name") or "")) if bodies.is_object(obj) else target


def _listed_in(content: Any) -> list[Obj] | None:
    kind = str(content.get("kind")) if isinstance(content, dict) else ""
    if kind == "Table":  # What `kubectl get` asks for. With includeObject=None, rows name no object.
        listed = [row.get("object") for row in content.get("rows") or ()]
    elif kind.endswith("List"):
        listed = content.get("items") or []
    else:
        return None
    return listed if all(map(bodies.is_object, listed)) else None


def name_selected_by(request: Request) -> str:
    field, _, name = request.params.get("fieldSelector", "").replace("==", "=").partition("=")
    return name if field == "metadata.name" and "," not in name else ""
