"""The three-way merge of schemas, on seeded random ones."""

import random

import pytest

from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.crds.merging import UNKNOWN, Merge
from watchkeeper.project.yaml_text import Document

# Fields may be called as keywords are.
NAMES = ("a", "b", "type", "default", "properties", "required", "versions", "storage")
MINE = {"title": "mine", "x-kubernetes-validations": [{"rule": "true"}]}


def schema(chance, depth=2):
    if depth == 0 or (depth < 2 and chance.random() < 0.4):
        extra = chance.choice([{}, {"default": chance.randint(0, 2)}, {"enum": [0, 1, 2]}])
        return {"type": chance.choice(["integer", "number"]), **extra}
    fields = {name: schema(chance, depth - 1) for name in chance.sample(NAMES, chance.randint(1, 5))}
    required = [name for name in sorted(fields) if chance.random() < 0.3]
    return {"type": "object", "properties": fields} | ({"required": required} if required else {})


def edited(generated):
    """Return the schema with hand-written keywords at every level."""
    fields = {name: edited(field) for name, field in generated.get("properties", {}).items()}
    return generated | MINE | ({"properties": fields} if fields else {})


def check(merged, before, new):
    """The result is the new schema, with the edits of each field that has kept its type."""
    has_survived = before is not None and before["type"] == new["type"]
    expected = new | (MINE if has_survived else {})
    assert merged.keys() == expected.keys()
    assert sorted(merged.get("required", ())) == new.get("required", [])
    assert all(merged[key] == expected[key] for key in merged.keys() - {"properties", "required"})
    assert merged.get("properties", {}).keys() == new.get("properties", {}).keys()
    for name, field in new.get("properties", {}).items():
        check(merged["properties"][name], before["properties"].get(name) if has_survived else None, field)


@pytest.mark.parametrize("seed", range(3))
def test_the_source_is_followed_and_edits_stay(seed):
    chance = random.Random(seed)
    for _ in range(100):
        before, new = schema(chance), schema(chance)
        merged = Merge().value(before, edited(before), new, ())
        check(merged, before, new)
        assert Merge().value(new, merged, new, ()) == merged
        assert Merge().value(UNKNOWN, edited(new), new, ()) == edited(new)


def test_any_schema_can_be_written_over_one_with_comments():
    chance = random.Random(0)
    for _ in range(10):
        text = dump({"spec": edited(schema(chance))}).replace("title: mine", "title: mine  # Why.")
        document, wanted = Document(text, "a.yaml"), edited(schema(chance))
        document.update(["spec"], wanted)
        assert Document(document.text, "a.yaml").get("spec") == wanted
        assert "\n  title: mine  # Why.\n" in document.text
