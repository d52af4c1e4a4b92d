"""Turns JSON into facts about its shape, so that a new key is allowed and a lost or retyped one is not."""

# Programs branch on the values of these keys, so the values are part of the shape.
ENUMERATED = {
    "action",
    "allowed",
    "code",
    "level",
    "patchType",
    "pruned",
    "reason",
    "result",
    "state",
    "type",
}
ENUMERATED |= {"apiVersion", "kind", "verdict", "version"}
_TYPES = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}


def shape(path, value, *, with_values=False):
    facts = {f"{path} is {_TYPES.get(type(value), 'a number')}"}
    if isinstance(value, dict):
        for key, item in value.items():
            facts |= shape(f"{path}.{key}", item, with_values=with_values)
    elif isinstance(value, list):
        for item in value:
            facts |= shape(f"{path}[]", item, with_values=with_values)
    elif with_values or path.rpartition(".")[2] in ENUMERATED:
        facts.add(f"{path} may be {value!r}")
    return facts
