"""Samples with their schemas, for which `validate` and the API server must give the same verdict."""

from typing import NamedTuple

from helpers import FREE_FORM

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PORT = {"x-kubernetes-int-or-string": True}
EMBEDDED = {"type": "object", "x-kubernetes-embedded-resource": True, "properties": {"data": FREE_FORM}}


class Case(NamedTuple):
    schema: dict  # Of one field of the spec.
    value: object
    error: str = ""  # How the message goes on after the field's name.
    unknown: str = ""  # The path, below the field, of what is pruned.


def mapping(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def listing(items, **keys):
    return {"type": "array", "items": items} | {key.replace("_", "-"): each for key, each in keys.items()}


def matching(pattern):
    return TEXT | {"pattern": pattern}


BY_NAME = listing(
    mapping(["n"], n=TEXT, v=NUMBER), x_kubernetes_list_type="map", x_kubernetes_list_map_keys=["n"]
)
ONE_OF = mapping(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
CASES = {
    "textForNumber": Case(NUMBER, "3", ': "3" must be of type integer'),
    "numberForText": Case(TEXT, 1.5, ": 1.5 must be of type string; put it in quotes"),
    "flagForNumber": Case(NUMBER, True, ": true must be of type integer"),
    "wholeFloat": Case(NUMBER, 2.0),
    "fraction": Case(NUMBER, 2.5, ": 2.5 must be of type integer"),
    "mappingForText": Case(TEXT, {"a": 1}, ': {"a": 1} must be of type string'),
    "item": Case(listing(mapping(a=NUMBER)), [{"a": 1}, {"a": "x"}], '[1].a: "x" must be of type integer'),
    "mapValue": Case(
        {"type": "object", "additionalProperties": TEXT}, {"k": 1}, ".k: 1 must be of type string"
    ),
    "missing": Case(mapping(["a"], a=TEXT), {}, ".a: the CRD requires it"),
    "defaulted": Case(mapping(["a"], a=TEXT | {"default": "x"}), {}),
    "defaultInDefault": Case(mapping(["a"], a=mapping(b=TEXT | {"default": "x"}) | {"default": {}}), {}),
    "defaultInItem": Case(listing(mapping(["a"], a=TEXT | {"default": "x"})), [{}]),
    "nullIsDropped": Case(mapping(a=TEXT), {"a": None}),
    "nullIsDefaulted": Case(mapping(["a"], a=TEXT | {"default": "x"}), {"a": None}),
    "nullIsMissing": Case(mapping(["a"], a=TEXT), {"a": None}, ".a: the CRD requires it"),
    "nullable": Case(mapping(["a"], a=TEXT | {"nullable": True}), {"a": None}),
    "nullableOfAnotherType": Case(TEXT | {"nullable": True}, 1, ": 1 must be of type string"),
    "nullItem": Case(listing(TEXT), [None], "[0]: null must be of type string"),
    "nullableItem": Case(listing(TEXT | {"nullable": True}), [None]),
    "enum": Case(TEXT | {"enum": ["a", "b"]}, "c", ': "c" must be one of "a", "b"'),
    "atMinimum": Case(NUMBER | {"minimum": 0}, 0),
    "belowMinimum": Case(NUMBER | {"minimum": 0}, -1, ": -1 is less than the minimum of 0"),
    "atExclusive": Case(NUMBER | {"maximum": 5, "exclusiveMaximum": True}, 5, ": 5 is greater than or equal"),
    "multiple": Case(NUMBER | {"multipleOf": 2}, 3, ": 3 is not a multiple of 2"),
    "multipleOfFraction": Case({"type": "number", "multipleOf": 0.1}, 0.3),
    "lengthInLetters": Case(TEXT | {"maxLength": 2}, "éé"),
    "tooLong": Case(TEXT | {"maxLength": 2}, "abc", ": its length is 3, but the CRD's maxLength is 2"),
    "tooFew": Case(listing(TEXT, minItems=1), [], ": its length is 0, but the CRD's minItems is 1"),
    "patternInside": Case(matching("b"), "abc"),
    "pattern": Case(matching(r"^\d+Gi$"), "1GB", r': "1GB" must match ^\d+Gi$'),
    "patternNewline": Case(matching("^a$"), "a\n", r': "a\n" must match'),
    "patternPosix": Case(matching("^[[:alpha:]]+$"), "abc"),
    "patternUnicode": Case(matching(r"^\p{Lu}+$"), "é", ': "é" must match'),
    "patternAsciiClass": Case(matching(r"^\W$"), "é"),
    "patternOnlyInGo": Case(matching(r"^\Qa.b\E$"), "a.b"),
    "patternAmpersands": Case(matching("^[a&&b]$"), "a"),
    "patternThatBacktracks": Case(matching("^([a-z]+-?)*$"), "a" * 50 + "!", ': "aaa'),
    "portNumber": Case(PORT, 80),
    "portName": Case(PORT | {"anyOf": [NUMBER, TEXT]}, "http"),
    "portFlag": Case(PORT, True, ": true must be of type integer or string"),
    "oneOf": Case(ONE_OF, {"a": "x"}),
    "bothOfOneOf": Case(ONE_OF, {"a": "x", "b": "y"}, ': {"a": "x", "b": "y"} breaks the CRD\'s `oneOf`'),
    "oneOfFormats": Case(TEXT | {"oneOf": [{"format": "ipv4"}, {"format": "ipv6"}]}, "127.0.0.1"),
    "notAFormat": Case(TEXT | {"not": {"format": "ipv4"}}, "localhost"),
    "twiceInSet": Case(
        listing(TEXT, x_kubernetes_list_type="set"), ["a", "a"], '[1]: "a" is in the list twice'
    ),
    "twiceInMap": Case(BY_NAME, [{"n": "a", "v": 1}, {"n": "a", "v": 2}], '[1]: {"n": "a"} is in the list'),
    "onceInMap": Case(BY_NAME, [{"n": "a", "v": 1}, {"n": "b", "v": 1}]),
    "unknown": Case(mapping(size=NUMBER), {"sise": 1}, unknown=".sise"),
    "unknownInItem": Case(listing(mapping(a=TEXT)), [{"b": 1}], unknown="[0].b"),
    "unknownIsNotCounted": Case(mapping(a=TEXT) | {"maxProperties": 1}, {"a": "x", "b": 1}, unknown=".b"),
    "preserved": Case(FREE_FORM, {"a": {"b": None}}),
    "anything": Case({"x-kubernetes-preserve-unknown-fields": True}, [1, {"a": 2}]),
    "prunedBelowPreserved": Case(FREE_FORM | mapping(a=mapping()), {"a": {"b": 1}, "c": 1}, unknown=".a.b"),
    "embedded": Case(EMBEDDED, {"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "data": {}}),
    "embeddedWithNoKind": Case(EMBEDDED, {"apiVersion": "v1"}, ".kind: the CRD requires it"),
}
SCHEMA = mapping(spec=mapping(**{name: case.schema for name, case in CASES.items()}), status=mapping(a=TEXT))
