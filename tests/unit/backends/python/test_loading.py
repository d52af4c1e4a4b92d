"""Importing and checking handlers."""

import os
import sys

import pytest

from watchkeeper.backends.python.authoring.commands import check
from watchkeeper.backends.python.program import load_program

GOOD = "def reconcile(resource, client): ...\n"


@pytest.mark.parametrize(
    ("code", "handler", "message"),
    [
        (GOOD, "absent.module:reconcile", "absent/module.py, and no such module is installed"),
        (GOOD, "widgets:reconsile", "did you mean 'reconcile'?"),
        ("def reconcile(:", "", "widgets.py:4: SyntaxError"),
        ("import not_installed", "", "widgets.py:4: ModuleNotFoundError: No module named 'not_installed'"),
        ("raise SystemExit(0)", "", "widgets.py:4: SystemExit"),
        ("def reconcile(resource): ...", "", "must take two arguments"),
        ("def reconcile(resource, client): yield", "", "must not yield"),
        ("def reconcile(resource: dict, client): ...", "", "annotate it as watchkeeper.Resource"),
        ("def reconcile(resource: 'Absent', client): ...", "", "'Absent' is not defined"),
        ("async def reconcile(resource, client: Client): ...", "", "annotate its client as AsyncClient"),
        ("def reconcile(resource, client: AsyncClient): ...", "", "annotate its client as Client"),
        (
            "class W(Resource, api_version='b.io/v1'): ...\ndef reconcile(r: W, c): ...",
            "",
            "entry is for Widget",
        ),
        ("@reconciler(manages='Pod')\n" + GOOD, "", "takes a list of kinds"),
        ("@reconciler(manages=['Gizmo'])\n" + GOOD, "", "name any other in full"),
        ("@reconciler(rules=[{'verbs': 'get'}])\n" + GOOD, "", "is not an RBAC rule"),
        ("@reconciler\n" + GOOD, "", "write @reconciler()"),
        ("class S(Model):\n  n: int\nclass W(Resource[dict, S]): ...", "", "S.n needs a default"),
        ("class S(Model):\n  conditions: list = []\nclass W(Resource[dict, S]): ...", "", "set_condition"),
    ],
)
def test_a_mistake_is_reported_with_the_line_in_watches_yaml(project, code, handler, message):
    [error] = check(project(code, handler or "widgets:reconcile"))
    assert error.startswith("watches.yaml:4: ")
    assert message in error


def test_a_module_named_like_one_of_pythons_is_explained(project):
    [error] = check(project("", "operator:reconcile", {"operator.py": GOOD}))
    assert "Python already has a module 'operator'; rename yours" in error


def test_a_finalizer_may_not_be_declared_twice(project):
    code = f"@reconciler()\n{GOOD}@reconcile.finalizer('a.io/b')\ndef clean(resource, client): ..."
    [error] = check(project(code, finalizer={"name": "a.io/c", "handler": "widgets:clean"}))
    assert "keep one" in error


def test_postponed_annotations_are_resolved(project):
    code = """
    class Spec(Model):
        size: int
    def reconcile(resource: "Resource[Spec]", client: "OnlyForTypeCheckers"): ...
    """
    assert load_program(project(code)).reconcile.resource_class({"spec": {"size": 2}}).spec.size == 2


def test_an_edit_to_any_module_is_picked_up_and_nothing_else_reloads(project, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    code = "from lib.words import WORD\ndef reconcile(resource, client): return WORD"
    watch = project(code, files={"lib/words.py": "WORD = 'old'"})
    first = load_program(watch).reconcile.call
    assert load_program(watch).reconcile.call is first

    words = tmp_path / "lib/words.py"
    before = words.stat().st_mtime_ns
    words.write_text("WORD = 'new'")
    os.utime(words, ns=(before, before + 1000))  # The same size and second, which bytecode can't tell apart.
    assert (first(0, 0), load_program(watch).reconcile.call(0, 0)) == ("old", "new")

    words.write_text("WORD = (")
    assert check(watch)
    words.write_text("WORD = 'mended'")
    assert load_program(watch).reconcile.call(0, 0) == "mended"


def test_a_handler_and_a_webhook_are_each_checked(project):
    webhook = {"type": "validating", "handler": "widgets:validate"}
    code = "def reconcile(resource): ...\ndef validate(): ..."
    of_handler, of_webhook = check(project(code, webhooks=[webhook]))
    assert "must take two arguments" in of_handler
    assert "must take (admission) or (admission, client)" in of_webhook
