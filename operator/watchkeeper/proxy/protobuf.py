"""Reads and rewrites the metadata in a protobuf body, which helm and kubectl send for built-in kinds.

The field numbers are those of k8s.io/apimachinery's generated.proto. All else is copied unread.
"""

from collections.abc import Iterator

from watchkeeper.kube.objects import Obj

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\x00"
_ENVELOPE_OBJECT = 2
_OBJECT_METADATA = 1
_METADATA_TEXTS = {1: "name", 5: "uid"}
_IDENTITY = {"name": 1, "namespace": 3, "uid": 5, "resourceVersion": 6}
_METADATA_MAPS = {11: "labels", 12: "annotations"}
_METADATA_REFERENCES = 13
_REFERENCE_TEXTS = {1: "kind", 3: "name", 4: "uid", 5: "apiVersion"}
_REFERENCE_FLAGS = {6: "controller", 7: "blockOwnerDeletion"}
_VARINT, _LENGTH_PREFIXED = 0, 2

Field = tuple[int, int | bytes]


def read_metadata(body: bytes) -> Obj:
    """Return the name, UID, labels, annotations and owners, or raise ValueError."""
    metadata: Obj = {}
    obj = _child(body.removeprefix(_MAGIC), _ENVELOPE_OBJECT)
    for number, value in _fields(_child(obj, _OBJECT_METADATA)):
        if not isinstance(value, bytes):
            continue
        if number in _METADATA_TEXTS:
            metadata[_METADATA_TEXTS[number]] = value.decode()
        elif number in _METADATA_MAPS:
            key, text = _child(value, 1).decode(), _child(value, 2).decode()
            metadata.setdefault(_METADATA_MAPS[number], {})[key] = text
        elif number == _METADATA_REFERENCES:
            metadata.setdefault("ownerReferences", []).append(_read_reference(value))
    return metadata


def write_metadata(body: bytes, metadata: Obj) -> bytes:
    """Return the body with the labels, annotations and owners of `metadata` in place of its own."""
    envelope = body.removeprefix(_MAGIC)
    obj = _child(envelope, _ENVELOPE_OBJECT)
    replaced = {*_METADATA_MAPS, _METADATA_REFERENCES}
    fields = [field for field in _fields(_child(obj, _OBJECT_METADATA)) if field[0] not in replaced]
    for number, name in _METADATA_MAPS.items():
        pairs = (metadata.get(name) or {}).items()
        fields += [(number, _encode([(1, key.encode()), (2, value.encode())])) for key, value in pairs]
    fields += [(_METADATA_REFERENCES, _write_reference(ref)) for ref in metadata.get("ownerReferences") or ()]
    return _MAGIC + _replace(envelope, _ENVELOPE_OBJECT, _replace(obj, _OBJECT_METADATA, _encode(fields)))


def write_identity(body: bytes, identity: dict[str, str]) -> bytes:
    """Return the body with another name, namespace, uid or resourceVersion."""
    envelope = body.removeprefix(_MAGIC)
    obj = _child(envelope, _ENVELOPE_OBJECT)
    metadata = _child(obj, _OBJECT_METADATA)
    for key, value in identity.items():
        metadata = _replace(metadata, _IDENTITY[key], value.encode())
    return _MAGIC + _replace(envelope, _ENVELOPE_OBJECT, _replace(obj, _OBJECT_METADATA, metadata))


def _read_reference(message: bytes) -> Obj:
    fields = dict(_fields(message))
    texts: Obj = {name: _child(message, number).decode() for number, name in _REFERENCE_TEXTS.items()}
    flags = {name: bool(fields[number]) for number, name in _REFERENCE_FLAGS.items() if number in fields}
    return texts | flags


def _write_reference(ref: Obj) -> bytes:
    texts: list[Field] = [(number, ref[name].encode()) for number, name in _REFERENCE_TEXTS.items()]
    flags = [(number, int(ref[name])) for number, name in _REFERENCE_FLAGS.items() if name in ref]
    return _encode([*texts, *flags])


def _child(message: bytes, wanted: int) -> bytes:
    return next((v for number, v in _fields(message) if number == wanted and isinstance(v, bytes)), b"")


def _replace(message: bytes, number: int, value: bytes) -> bytes:
    return _encode([(number, value), *(field for field in _fields(message) if field[0] != number)])


def _fields(message: bytes) -> Iterator[Field]:
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        value, position = _read_varint(message, position)
        if tag & 7 == _VARINT:
            yield tag >> 3, value
        elif tag & 7 == _LENGTH_PREFIXED and position + value <= len(message):
            yield tag >> 3, message[position : position + value]
            position += value
        else:
            raise ValueError("not a Kubernetes protobuf message")


def _encode(fields: list[Field]) -> bytes:
    return b"".join(
        _varint(number << 3 | _LENGTH_PREFIXED) + _varint(len(value)) + value
        if isinstance(value, bytes)
        else _varint(number << 3 | _VARINT) + _varint(value)
        for number, value in fields
    )


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a protobuf number is cut short")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
