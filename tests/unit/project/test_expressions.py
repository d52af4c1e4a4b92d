import copy

import pytest

from watchkeeper.project.expressions import (
    RUN_NAMES,
    Expression,
    ExpressionError,
    Interruption,
    UndefinedValue,
    limits,
)

SPEC = {
    "code": "007",
    "size": 3,
    "list": [1],
    "values": "mine",
    "camelCase": True,
    "text": "{{ 6 * 7 }}",
    "null": None,
    "labels": {"a": "b", "items": "c"},
    "ports": [{"name": "web", "port": 80}, {"name": "admin"}],
    "n": 10**12,
    "big": "x" * 600_000,
    "many": list(range(2000)),
    "lines": "a\n" * 2000,
}
SECRET = {"user": "{{ name }}", "key": b"\xff\x00a".decode(errors="surrogateescape")}


def value(source, secret=lambda name: SECRET, **spec):
    resource = {"metadata": {"name": "a", "namespace": "n"}, "spec": SPEC | spec}
    return Expression.parse(source, RUN_NAMES).evaluate(resource, secret=secret, outputs={"db": {"port": 1}})


def failure(source, **options):
    with pytest.raises(ExpressionError) as caught:
        value(source, **options)
    assert len(str(caught.value)) < 500
    return caught.value


def nested(levels):
    return [nested(levels - 1)] if levels else 1


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("007", "007"),
        ("{{ spec.code }}", "007"),
        ("{{ spec.size }}", 3),
        ("{{ spec.size }}\n", 3),
        ("{{ spec.size }}\n\n", "3\n\n"),
        ("size: {{ spec.size }}\n", "size: 3\n"),
        ("{{ spec.list }}", [1]),
        ("{{ spec.null }}", None),
        ("{{ spec.camelCase }}", True),
        ("{{ spec.size }}{{ spec.size }}", "33"),
        ("{% raw %}{{ 1 }}{% endraw %}", "{{ 1 }}"),
        ("{% raw %}1{% endraw %}\n", "1\n"),
        ("{# nothing #}", ""),
        # Data is never evaluated.
        ("{{ spec.text }}", "{{ 6 * 7 }}"),
        ("{{ namespace }}/{{ name }}: {{ spec.text }}", "n/a: {{ 6 * 7 }}"),
        ("{{ secret('db').user }}", "{{ name }}"),
        # A key is not a method.
        ("{{ spec.values }}", "mine"),
        ("{{ spec.items | default(1) }}", 1),
        ("{{ spec['keys'] is defined }}", False),
        ("{{ spec.labels.items }}", "c"),
        ("{{ spec.labels.items() }}", [["a", "b"], ["items", "c"]]),
        ("{{ spec.labels.keys() }}", ["a", "items"]),
        ("{{ spec.get('no', 2) }}", 2),
        # What is missing can be asked about.
        ("{{ spec.no.such | default(1) }}", 1),
        ("{{ spec.null.such | default(1) }}", 1),
        ("{{ spec.labels[spec.no] | default(1) }}", 1),
        ("{{ [spec.no, 2] | select('defined') | first }}", 2),
        ("{{ spec.ports | map(attribute='port') | select('defined') }}", [80]),
        ("{{ spec.ports | selectattr('port', 'defined') | map(attribute='name') }}", ["web"]),
        ("a{{ '-b' if spec.size > 5 }}", "a"),
        # Jinja's own types become JSON's.
        ("{{ (1, range(2)) }}", [1, [0, 1]]),
        ("{{ ('<' | escape) + '<' }}", "&lt;<"),
        ("{{ spec.ports | groupby('name') | map(attribute='grouper') }}", ["admin", "web"]),
        # The language works as usual.
        ("{{ resource.metadata.name ~ outputs.db.port }}", "a1"),
        (
            "{{ [2 ** 10, 7 // 2, 7 % 4, 1 / 2, -spec.size, 1 < spec.size < 3] }}",
            [1024, 3, 3, 0.5, -3, False],
        ),
        ("{{ spec.code[1:] ~ spec.code[-1] ~ spec.code[::-1] }}", "077700"),
        ("{{ '%s-%03d' % (name, 7) ~ '%(a)2s' | format(a=1) }}", "a-007 1"),
        ("{{ '-'.join('a b'.split(sep=' ')).upper().ljust(4, '.') }}", "A-B."),
        ("{{ 'a\nb' | indent(2, first=true) | replace('b', 'c') }}", "  a\n  c"),
        ("{{ [[1], [2]] | sum(start=[]) | batch(3, 0) }}", [[1, 2, 0]]),
        ("{{ dict(a=2.26 | round(1), b=spec.size is odd) }}", {"a": 2.3, "b": True}),
        ("{% if spec.size > 5 %}big{% endif %}", ""),
        ("{% for p in spec.ports %}{{ loop.index }}{{ p.name.upper() }}{% endfor %}", "1WEB2ADMIN"),
        ("{% set a %}x{{ 1 }}{% endset %}{% with b = a * 2 %}{{ b }}{% endwith %}", "x1x1"),
        # These filters are ours.
        ("{{ 'é' | b64encode }}", "w6k="),
        ("{{ 'w6k=\n' | b64decode }}", "é"),
        ("{{ secret('db').key | b64encode }}", "/wBh"),
        ("{{ '/wBh' | b64decode | b64encode }}", "/wBh"),
        ("{{ ('abc' | sha256)[:8] }}", "ba7816bf"),
        ("{{ 'abc' | sha256 | int(base=16) % 256 }}", 0xAD),
        ("{{ {'b': '<', 'a': (1,)} | tojson }}", '{"a": [1], "b": "<"}'),
        ("{{ '{\"a\": [1]}' | from_json }}", {"a": [1]}),
        ("{{ {'a': ['007', 'y']} | to_yaml }}", 'a:\n- "007"\n- "y"'),
        ("{{ 1 | to_yaml }}", "1"),
        ("{{ 'a: 2024-01-01' | from_yaml }}", {"a": "2024-01-01"}),
        ("{{ {'a': {'b': 1, 'c': [1]}} | combine({'a': {'c': [2]}}) }}", {"a": {"b": 1, "c": [2]}}),
        ("{{ {'a': 1} | combine({'b': 2}, {'a': none}) }}", {"b": 2}),
        # Honest work on much data is within the limits.
        ("{{ ('x' * 2 ** 20) | length }}", 2**20),
        ("{{ spec.big | b64encode | b64decode | length }}", 600_000),
        ("{% for i in spec.many %}{{ 'x' if i + 1 == spec.many | length }}{% endfor %}", "x"),
    ],
)
def test_what_an_expression_gives(source, expected):
    assert repr(value(source)) == repr(expected)  # The repr also tells the types.


def test_a_result_shares_nothing_with_the_resource_or_itself():
    before = copy.deepcopy(SPEC["ports"])
    first, second = value("{{ [spec.ports, spec.ports] }}")
    first[0]["name"] = "changed"
    assert second == SPEC["ports"] == before


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("{{ spec.auth.user }}", "spec.auth"),
        ("0 {{ spec.hour }}", "spec.hour"),
        ("{{ spec.items }}", "spec.items"),
        ("{{ spec.ports[1].port }}", "spec.ports[1].port"),
        ("{{ spec.labels[spec.big] }}", "spec.labels[spec.big]"),
        ("{{ secret('db').password }}", "secret('db').password"),
        ("{{ (spec.ports | last).port }}", "(spec.ports | last).port"),
        ("{{ spec.ports | map(attribute='port') }}", "(an item).port"),
        ("{% for p in spec.ports %}{{ p.port }}{% endfor %}", "p.port"),
        ("{{ get('Service', name) }}", "get"),
        ("{{ name.__class__ }}", "name.__class__"),
        ("{{ secret.__globals__ }}", "secret.__globals__"),
        *(
            (source, "spec.no")
            for source in (
                "{{ [spec.no] }}",
                "{{ {'a': [spec.no]} }}",
                "{{ {spec.no: 1} }}",
                "a {{ [spec.no] }}",
                "{{ 'a' ~ [spec.no] }}",
                "{{ '%r' % spec.no }}",
                "{{ [spec.no] | tojson }}",
                "{{ [spec.no] | string }}",
                "{{ spec.no | int }}",
                "{{ spec.no | map('upper') }}",
                "{{ spec.no | length }}",
                "{{ spec.no == 1 }}",
                "{{ spec.no.items() }}",
                "{{ secret(spec.no).user }}",
                "{{ secret(name=spec.no).user }}",
                "{% if spec.no %}{% endif %}",
                "{% for a in spec.no %}{% endfor %}",
            )
        ),
    ],
)
def test_what_is_undefined_is_named_by_its_path(source, path):
    error = failure(source)
    assert type(error) is UndefinedValue
    assert str(error) == f"cannot evaluate `{source}`: `{path}` is not defined"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{{ spec.size + spec.code }}", "unsupported operand"),
        ("{{ name.upper }}", "`name.upper` is a method"),
        ("{{ spec.size.upper() }}", "has no method `upper`"),
        ("{{ name() }}", "`name` is not a function"),
        ("{{ [secret] }}", "a function is not data"),
        ("a {{ secret }}", "a function is not data"),
        ("{{ 'nan' | float }}", "no number nan"),
        ("{{ (-1) ** 0.5 }}", "type complex"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{{ {1: 2} }}", "must be text"),
        ("{{ secret('db') }}", "pass it through b64encode"),
        ("a {{ secret('db').key }}", "pass it through b64encode"),
        ("{{ secret('db') | tojson }}", "pass it through b64encode"),
        ("{{ 1 | b64encode }}", "needs text"),
        ("{{ 'a!' | b64decode }}", "not base64"),
        ("{{ spec.big | from_json }}", "not JSON"),
        ("{{ 'a: [' | from_yaml }}", "not valid YAML"),
        ("{{ 'a\n---\nb' | from_yaml }}", "one document"),
        ("{{ {} | combine([]) }}", "merges mappings"),
        ("{{ name | round(12, 'ceil') }}", "needs a number"),
        ("{{ spec.list.index(spec.big) }}", ": (a long value) is not in list"),
    ],
)
def test_an_error_names_the_expression_and_the_cause(source, words):
    error = failure(source)
    assert type(error) is ExpressionError
    assert source in str(error)
    assert words in str(error)


SIZE, STEPS, BITS, DEPTH = "1 MiB", "steps", "1024 bits", "100 levels"


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("{{ 'x' * spec.n }}", SIZE),
        ("{{ 'x' * 1000000000000 }}", SIZE),
        ("{{ 'é' * 2 ** 20 }}", SIZE),
        ("{{ spec.n * [0] }}", SIZE),
        ("{{ spec.big ~ spec.big }}", SIZE),
        ("{{ (spec.big + spec.big) | length }}", SIZE),
        ("{{ [spec.big, spec.big] }}", SIZE),
        ("{% set a = [1] %}" + "{% set a = [a, a] %}" * 20 + "{{ a }}", SIZE),
        ("{% for i in spec.many %}{{ spec.big }}{% endfor %}", SIZE),
        ("{% set a %}{{ spec.big }}{{ spec.big }}{% endset %}", SIZE),
        ("{{ name | center(spec.n) }}", SIZE),
        ("{{ name | center(width=spec.n) }}", SIZE),
        ("{{ name.ljust(spec.n) }}", SIZE),
        ("{{ spec.many | map('center', 500000) }}", SIZE),
        ("{{ name | indent(spec.n) }}", SIZE),
        ("{{ spec.lines | indent(spec.big) }}", SIZE),
        ("{{ spec.big | replace('x', spec.big) }}", SIZE),
        ("{{ spec.big.replace('', spec.big) }}", SIZE),
        ("{{ spec.many | join(spec.big) }}", SIZE),
        ("{{ spec.big.join(spec.lines) }}", SIZE),
        ("{{ '%*d' % (spec.n, 1) }}", SIZE),
        ("{{ ('%.' ~ spec.n ~ 'f') | format(1) }}", SIZE),
        ("{{ ('%(a)s' * 9999) % {'a': spec.big} }}", SIZE),
        ("{{ ('%' ~ spec.n ~ 'd') is odd }}", SIZE),
        ("{{ range(spec.n) }}", SIZE),
        ("{{ range(0, -(spec.n ** 2), -1) }}", SIZE),
        ("{{ [1] | batch(spec.n, 0) }}", SIZE),
        ("{{ [1] | slice(spec.n) }}", SIZE),
        ("{{ [1] | tojson(indent=spec.n) }}", SIZE),
        ("{{ spec.bomb | from_yaml }}", SIZE),
        ("{{ 2 ** spec.n }}", BITS),
        ("{{ spec.n ** 20 * spec.n ** 20 }}", BITS),
        ("{{ 1 | round(-spec.n) }}", BITS),
        ("{% for a in spec.many %}{% for b in spec.many %}{% endfor %}{% endfor %}", STEPS),
        ("{% for a in spec.many if spec.big == name %}{% endfor %}", STEPS),
        ("{% for a in spec.many %}{% set b = spec.big[1:] %}{% endfor %}", STEPS),
        ("{{ spec.big | sort }}", STEPS),
        ("{{ spec.big | to_yaml }}", STEPS),
        ("{{ spec.big | from_yaml }}", STEPS),
        ("{{ spec.big.strip(spec.big) }}", STEPS),
        ("{{ ([spec.many] * 60 + [[]] * 5000) | sum(start=[]) }}", STEPS),
        ("{{ spec.deep }}", DEPTH),
    ],
)
def test_too_much_work_is_refused_by_the_name_of_the_limit(source, limit):
    bomb = f"a: &a {'x' * 2000}\nb: [{'*a,' * 2000}]"
    message = str(failure(source, bomb=bomb, deep=nested(limits.MAX_DEPTH + 1)))
    assert "limit of" in message
    assert limit in message


def test_each_evaluation_has_the_whole_limit():
    source = "{% for a in spec.big[:200000] %}{% endfor %}"
    assert [value(source), value(source)] == ["", ""]
    assert STEPS in str(failure(source * 2))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{{ spec.a", "is not valid Jinja"),
        ("{{ spce }}", "`spce` is not defined"),
        ("{{ lipsum(9) }}", "`lipsum` is not defined"),
        ("{{ [1] | random }}", "No filter named 'random'"),
        ("{% if false %}{{ 1 | toYaml }}{% endif %}", "did you mean 'to_yaml'?"),
        ("{{ 1 if true else 1 is nice }}", "No test named 'nice'"),
        ("{{ [] | map('nice') }}", "No filter named 'nice'"),
        ("{{ [] | selectattr('a', 'nice') }}", "No test named 'nice'"),
        ("{{ spec.list.append(2) }}", "No method named 'append'"),
        ("{{ '{:{}}'.format(1, spec.n) }}", "No method named 'format'"),
        ("{% macro a() %}{% endmacro %}", "the only tags are"),
        ("{% include 'a' %}", "the only tags are"),
        ("{% for a in [] recursive %}{% endfor %}", "cannot be recursive"),
        ("{{ name" + ".a" * 500 + " }}", "make it simpler"),
    ],
    ids=lambda text: text[:40],
)
def test_what_is_wrong_for_every_resource_is_found_without_one(source, words):
    with pytest.raises(ExpressionError) as caught:
        Expression.parse(source)
    assert words in str(caught.value)


@pytest.mark.parametrize("source", ["{{ secret('a').b | default(1) }}", "a {{ secret('a') is defined }}"])
@pytest.mark.parametrize("error", [Interruption("wait"), ExpressionError("no namespace")])
def test_what_a_function_raises_reaches_the_caller(source, error):
    def secret(name):
        raise error

    with pytest.raises(type(error)) as caught:
        value(source, secret=secret)
    assert caught.value is error


def test_the_names_and_steps_that_it_uses_are_known():
    source = "{% set a = range(1) %}{{ outputs.db.port ~ outputs['b-c'] ~ outputs.get(namespace) ~ a }}"
    compiled = Expression.parse(source, RUN_NAMES).compiled
    assert (compiled.names, compiled.steps) == ({"outputs", "namespace"}, {"db", "b-c"})
