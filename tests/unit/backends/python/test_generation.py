"""CRDs and rules, where no API server is needed."""

from dataclasses import replace

import pytest

from watchkeeper.backends.python.authoring.commands import PythonAuthoring
from watchkeeper.backends.python.authoring.definitions import crds_of
from watchkeeper.kube.kinds import Kinds
from watchkeeper.project.rules import MANAGE, READ, rule
from watchkeeper.support.errors import UserError


def widget(field="size: int = 1", options=""):
    return f"""
    class Opaque: ...
    class Cat(Model):
        purrs: bool
    class Dog(Model):
        barks: bool
    class Tree(Model):
        branches: list["Tree"]
    class Inner(Model):
        {field}
    class Spec(Model):
        inner_part: Inner = None
    class Widget(Resource[Spec], {options}): ...
    def reconcile(resource: Widget, client): ...
    """


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("pet: Cat | Dog", "pet is a union (object or object)"),
        ("either: list[bool | str]", "either[] is a union (boolean or string)"),
        ("pairs: dict[str, tuple[int, str]]", "pairs.* is a tuple"),
        ("tree: Tree", "tree.branches[] is a Tree inside a Tree"),
        ("thing: Opaque", "thing is of type Opaque"),
        ("call: Callable[[], int]", "call is of type callable"),
        ("mixed: Literal[True, 'a']", "mixed is one of"),
        ("word: str = Field(pattern=__import__('re').compile('(?!a)b'))", "word is matched by a pattern"),
    ],
)
def test_a_type_that_a_crd_cannot_express_is_named(project, field, message):
    with pytest.raises(UserError) as raised:
        crds_of([project(widget(field))])
    assert f"watches.yaml:4: Widget: spec.innerPart.{message}" in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("columns=[Column('A', '.spec.inner_part')]", "did you mean 'innerPart'"),
        ("columns=[Column('A', 'spec.innerPart')]", "must start with a dot"),
        ("scale=Scale()", "the model has no replicas"),
        ("scale=Scale('.spec.innerPart')", "must be a spec integer"),
        ("short_names=['W']", "'W' can't be a name"),
        ("other_versions=[Resource]", "needs api_version='a.example.com/VERSION'"),
    ],
)
def test_a_wrong_option_is_explained(project, options, message):
    with pytest.raises(UserError, match=message):
        crds_of([project(widget(options=options))])


def test_plain_dicts_and_other_peoples_kinds_get_no_crd(project):
    assert crds_of([project("def reconcile(resource: Resource, client): ...")]) == []
    assert crds_of([project(widget(options="generate_crd=False"))]) == []


def test_scope_plural_and_descriptions(project):
    field = "size: int\n        'How big.'"
    [crd] = crds_of([project(widget(field, "scope='Cluster', plural='widgetry'"))])
    assert (crd["metadata"]["name"], crd["spec"]["scope"]) == ("widgetry.a.example.com", "Cluster")
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["properties"]["innerPart"]["properties"] == {
        "size": {"description": "How big.", "type": "integer"}
    }


def test_the_crd_has_room_for_the_fields_of_the_key_status(project):
    [crd] = crds_of([replace(project(widget()), status={"endpoint": "a"})])
    status = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    assert status["properties"]["endpoint"] == {"x-kubernetes-preserve-unknown-fields": True}


def test_a_default_that_is_made_anew_each_time_is_left_out(project):
    watch = project(widget("token: str = Field(default_factory=__import__('secrets').token_hex)"))
    assert crds_of([watch]) == crds_of([watch])


def test_declarations_become_rules(project):
    code = """
    logs = {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}
    metrics = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    @reconciler(
        manages=["Ingress", "Namespace"], reads=["b.io/v1/Policy"], rules=[logs], cluster_rules=[metrics]
    )
    def reconcile(resource, client): ...
    @reconcile.trigger("Node")
    def everything(node, resources): return resources
    """
    needed = PythonAuthoring().permissions([project(code)], Kinds())
    assert needed.watched == [
        rule("networking.k8s.io", ["ingresses"], MANAGE),
        rule("b.io", ["policies"], READ),
        rule("", ["pods/log"], ["get"]),
    ]
    assert needed.cluster == [
        rule("", ["namespaces"], MANAGE),
        rule("", ["nodes"], READ),
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
    ]
