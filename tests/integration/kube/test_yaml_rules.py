"""Manifests, the bodies of calls and watches.yaml are read as kubectl reads them."""

import json
import subprocess

import pytest

from helpers import Kind, write_files
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump, dump_plain, json_as_yaml
from watchkeeper.project.project import Project
from watchkeeper.project.watches.document import read_documents
from watchkeeper.project.watches.problems import Problems
from watchkeeper.project.watches.values import to_data, unexpanded
from watchkeeper.proxy import bodies
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scenarios.loader import load_scenarios

HEAD = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\n"
WORDS = "22:22 1:30.5 y N on Off yEs ~ Null 2020-01-01 2001-12-14T21:59:43Z = 0.1.2 1,000"
NUMBERS = "010 08 0o17 0O7 0x1F 0x 0b11 1_000 _1 +1 -0 1. 1.0 1.10 .5 ._5 1e3 1E-2 1e100 1e999 12e03"
SCALARS = [*WORDS.split(), *NUMBERS.split()]
STRUCTURES = """
  keys: {1: a, 2.0: b, 1.50: c, y: d, 0x10: e, 22:22: f, "on": g}
  tags: [!!binary aGk=, !mine 12, !!str 1, !!float 1, !!int "3", !!timestamp 2020-01-01, !mine {a: 1}]
  repeated: {a: 1, a: 2}
  first: &x {p: 1, q: 1}
  merged: {p: 2, <<: [*x, {q: 3, r: 3}], r: 4}
  again: &x 3
  latest: *x
"""
MANIFEST = HEAD + "spec:\n  scalars:\n" + "".join(f"  - {text}\n" for text in SCALARS) + STRUCTURES


@pytest.fixture(scope="module")
def by_kubectl(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("kubectl"), {"kubeconfig": "", "a.yaml": MANIFEST})
    flags = ["--kubeconfig=kubeconfig", "--local", "--filename=a.yaml", "--output=json"]
    command = [programs.find("kubectl"), "label", *flags, "a=b"]
    return json.loads(subprocess.check_output(command, cwd=folder))["spec"]


def test_the_body_of_an_apply_is_read_as_kubectl_reads_it(by_kubectl):
    spec = bodies.decode(MANIFEST.encode(), "application/apply-patch+yaml")["spec"]
    assert json.dumps(spec, sort_keys=True) == json.dumps(by_kubectl, sort_keys=True)


def test_a_sample_is_read_as_kubectl_reads_it(by_kubectl, tmp_path):
    [sample] = Project(write_files(tmp_path, {"deploy/crds/a.yaml": MANIFEST})).samples()
    assert json.dumps(sample["spec"], sort_keys=True) == json.dumps(by_kubectl, sort_keys=True)


def test_the_values_in_watches_yaml_are_read_as_kubectl_reads_them(by_kubectl, tmp_path):
    [root] = read_documents(write_files(tmp_path, {"a.yaml": MANIFEST}) / "a.yaml", Problems("a.yaml"))
    assert to_data(root, unexpanded)["spec"]["scalars"] == by_kubectl["scalars"]


@pytest.mark.parametrize("write", [dump, dump_plain])
def test_text_that_is_written_out_stays_text(write):
    assert load_documents(write(SCALARS), "") == [SCALARS]


def test_escaped_json_means_the_same_as_yaml():
    data = {"a": "\x7f \x85 \u2028 \ufeff \uffff \u00e9"}
    assert load_documents(json_as_yaml(json.dumps(data, ensure_ascii=False)), "") == [data]


def test_a_key_with_no_value_is_left_out_of_a_sample(tmp_path):
    files = {
        "deploy/crds/a.yaml": HEAD + "spec:\n  # TODO\n---\n" + HEAD + "spec: {a: null, b: [{c: ~}, null]}"
    }
    assert [sample.get("spec", "absent") for sample in Project(write_files(tmp_path, files)).samples()] == [
        "absent",
        {"b": [{}, None]},
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("\tsize: 1", "5: a tab is used to indent"),
        ("  a: 1\n\u00a0\u00a0size: 1", "6: a no-break space"),
        ("\u00a0\u00a0size: 1", "5: a no-break space"),
        ("  size:\u00a01", "5: a no-break space"),
        ("  size:\u00a01\n  a: 1", "5: a no-break space"),
        ("  size: \u00a01", "5: a no-break space"),
        ("  size: 1\u00a0", "5: a no-break space"),
        ("  -\u00a0a", "5: a no-break space"),
        ("  size: {{ size }}", "5: a key must be text"),
        ("  size: .inf", "5: JSON has no number .inf"),
        ("  size: \x00", "5: control characters"),
        ("  a: &a [*a]", r"5: \*a names no finished anchor"),
        ("  a: " + "[" * 600 + "]" * 600, "5: .*(nested more than|nesting depth)"),
        ("  - &a0 x\n" + "".join(f"  - &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9)), "11: aliases"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_a_sample_that_cannot_be_read_gets_the_line_and_the_cause(tmp_path, spec, message):
    write_files(tmp_path, {"deploy/crds/a.yaml": f"{HEAD}spec:\n{spec}\n".encode()})
    with pytest.raises(UserError, match=f"a.yaml:{message}"):
        Project(tmp_path).samples()


def test_a_no_break_space_in_text_is_text(tmp_path):
    text = HEAD + 'spec:\n  plain: 10\u00a0kg of it\n  quoted: "\u00a0"\n'
    [sample] = Project(write_files(tmp_path, {"deploy/crds/a.yaml": text.encode()})).samples()
    assert sample["spec"] == {"plain": "10\u00a0kg of it", "quoted": "\u00a0"}


def test_a_crd_that_powershell_saved_is_found(tmp_path):
    crd = Kind().crd()
    assert Project(write_files(tmp_path, {"deploy/crds/a.yaml": dump(crd).encode("utf-16")})).crds() == [crd]


def test_a_no_break_space_in_a_scenario_is_named(tmp_path):
    write_files(
        tmp_path, {"a.yaml": "steps:\n  - expect: Pod/a\n    has: {spec: {size: \u00a01}}\n".encode()}
    )
    with pytest.raises(UserError, match=r"a\.yaml:3: .*a no-break space"):
        load_scenarios([tmp_path / "a.yaml"], tmp_path)


def test_a_name_that_is_a_number_is_refused(tmp_path):
    write_files(tmp_path, {"deploy/crds/a.yaml": f"{HEAD}---\n{HEAD.replace('name: a', 'name: 12')}"})
    with pytest.raises(UserError, match=r"give object 2 its metadata\.name, as text"):
        Project(tmp_path).samples()
