import base64
import json
import random
from urllib.parse import quote, quote_plus

import pytest
import yaml

from watchkeeper.kube.transport import Request
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.target import parse_target

VALUES = [
    "plain-password",
    "qu\"ote\\and'<tick>",
    "p\u00e4ssw\u00f6rter",
    "pass word/with@signs+%41",
    "trailing-newline\n",
    "first-line\nsecond-line",
]
PRINTERS = [
    str,
    repr,
    json.dumps,
    lambda value: json.dumps(json.dumps({"a": value})),
    lambda value: repr(value.encode()),
    lambda value: yaml.safe_dump({"a": {"b": value}}, default_style="|", allow_unicode=True),
    lambda value: base64.b64encode(value.encode()).decode(),
    quote,
    quote_plus,
    lambda value: f"100% of postgres://u%20v:{quote(value, safe='').lower()}@db",
]


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize("value", VALUES)
def test_a_value_is_masked_however_it_is_printed(value, printer):
    mask = Masker()
    mask.learn({"data": {"key": base64.b64encode(value.encode()).decode()}})
    masked = mask(f"before {printer(value)} after")
    assert masked.startswith("before ") and masked.endswith(" after") and "********" in masked
    assert not any(part in masked for part in ("pass", "ote", "ssw", "line"))


def test_a_value_inside_another_leaves_no_piece_of_the_longer():
    mask = Masker()
    mask.learn(
        [
            {"op": "add", "path": "/stringData/a", "value": "password"},
            {"stringData": {"b": "password-and-more"}},
        ]
    )
    assert mask.deep({"a": ["password-and-more", "password", 1]}) == {"a": ["********", "********", 1]}


def masker(*values):
    mask = Masker()
    for value in values:
        mask.add(value)
    return mask


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_is_masked_inside_a_longer_base64_text(user, encode):
    header = encode(f"{user}:correct?horse>battery~~~@db".encode()).decode()
    before, after = masker("correct?horse>battery~~~")(header).split("********")
    assert len(before) <= 6 and len(after) <= 8


def test_values_that_overlap_leave_no_piece_of_either():
    assert masker("abcdefghij", "ghijklmnopqr")("<abcdefghijklmnopqr>") == "<********>"


def test_no_value_survives_wherever_it_stands_and_whenever_it_was_learned():
    chance, mask, values = random.Random(1), Masker(), []
    for _ in range(60):
        values.append("".join(chance.choices("ab\u00e9", k=chance.choice((8, 9, 40, 256, 257, 900)))))
        mask.add(values[-1])
        padding = " " * chance.choice((0, 65_536 - chance.randrange(300)))
        chosen = chance.choices(values, k=3)
        assert mask(padding + "|".join(chosen)) == padding + "|".join(["********"] * 3)


def test_the_text_is_not_searched_once_for_each_value():
    class Counting(str):
        searches = 0

        def __contains__(self, other):
            Counting.searches += 1
            return super().__contains__(other)

    assert masker(*(f"password-{n}" for n in range(100)))(Counting("nothing here")) == "nothing here"
    assert Counting.searches <= 1


def test_a_value_that_is_part_of_a_name_is_masked_only_outside_it():
    mask = masker("postgres", "postgresql-password")
    mask.keep("postgresql")
    assert mask("postgresql-0: postgres, postgresql-password") == "postgresql-0: ********, ********"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("GET /apis/apps/v1", None),
        ("GET /api/v1/namespaces", ("list", "namespaces", "", "")),
        ("PUT /api/v1/namespaces/a/finalize", ("update", "namespaces/finalize", "", "a")),
        ("GET /api/v1/namespaces/a/pods?watch=1", ("watch", "pods", "a", "")),
        ("GET /api/v1/watch/namespaces/a/pods/b", ("watch", "pods", "a", "b")),
        ("DELETE /apis/apps/v1/namespaces/a/deployments", ("deletecollection", "deployments", "a", "")),
        ("GET /api/v1/namespaces/a/services/b:80/proxy/x/y", ("get", "services/proxy", "a", "b:80")),
        ("PATCH /apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab", ("patch", "clusterroles", "", "a:b")),
    ],
)
def test_what_a_path_asks_for(call, expected):
    method, address = call.split()
    target = parse_target(Request(method, *address.split("?")))
    assert (target and (target.verb, target.resource, target.namespace, target.name)) == expected
