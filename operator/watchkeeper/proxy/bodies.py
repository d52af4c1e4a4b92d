"""Bodies in each format that the API server takes."""

from typing import Any

import orjson
import yaml

from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.transport import Response
from watchkeeper.kube.yaml import rules as yaml_rules
from watchkeeper.proxy import protobuf


def decode(body: bytes, content_type: str) -> Any:
    """Return the content, or only the metadata of protobuf. A malformed body gives None."""
    try:
        if content_type.startswith(protobuf.MEDIA_TYPE):
            return {"metadata": protobuf.read_metadata(body)}
        try:
            return codec.loads(body)
        except ValueError:
            return next(yaml_rules.documents(body), None) if "yaml" in content_type else None
    except (ValueError, yaml.YAMLError):
        return None


def content_of(response: Response) -> Any:
    """Like `decode`, for an answer, whose check may have decoded it already."""
    return response.json() if response.decoded else decode(response.body, response.content_type)


def encode(obj: Obj, original: bytes, content_type: str) -> bytes:
    """Encode an object that came from `original` and differs from it in metadata alone."""
    if content_type.startswith(protobuf.MEDIA_TYPE):
        return protobuf.write_metadata(original, obj["metadata"])
    return orjson.dumps(obj, option=orjson.OPT_NON_STR_KEYS)  # JSON is YAML too.


def is_object(content: Any) -> bool:
    """Tell whether the parts that ownership reads have the right types."""
    metadata = content.get("metadata") if isinstance(content, dict) else None
    if not isinstance(metadata, dict):
        return False
    references = metadata.get("ownerReferences")
    return (
        isinstance(metadata.get("labels") or {}, dict)
        and isinstance(metadata.get("annotations") or {}, dict)
        and (
            not references or (isinstance(references, list) and all(isinstance(r, dict) for r in references))
        )
    )


def without_protobuf(accept: str) -> str:
    """Ask for an answer that the ledger can read, wherever the caller takes one."""
    if protobuf.MEDIA_TYPE not in accept:
        return accept
    others = [choice for choice in accept.split(",") if protobuf.MEDIA_TYPE not in choice]
    return ",".join(others).strip() or accept
