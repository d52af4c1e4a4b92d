"""A role, a chart and a handler that do the same thing, for the checks that run an operator.

Each makes the ConfigMap NAME-PART for every item of `spec.parts`, and NAME-far in the namespace `spec.far`.
The role and the handler also add a line to the file that JOURNAL names, which counts their runs from outside.
"""

import json

ROLE = """
- name: Write the journal
  ansible.builtin.set_fact:
    written: "{{ lookup('pipe', 'echo ' ~ (line | to_json | quote) ~ ' >> $JOURNAL') }}"
  vars:
    line:
      name: "{{ ansible_operator_meta.name }}"
      parts: "{{ parts }}"
      finalizing: "{{ finalizing | default(false) }}"
      by: "{{ lookup('env', 'PYTHONPATH') }}"
      turn: "{{ lookup('env', 'TURN') }}"
- name: Make the parts
  when: finalizing is not defined
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: "{{ ansible_operator_meta.name }}-{{ item }}"
        namespace: "{{ far if item == 'far' else ansible_operator_meta.namespace }}"
  loop: "{{ parts + OWN_PARTS + (['far'] if far is defined else []) }}"
"""
HANDLERS = """
import json
import os
from pathlib import Path

import watchkeeper


def note(resource, finalizing=False):
    line = {"name": resource.name, "parts": resource.spec.get("parts"), "finalizing": finalizing}
    line |= {"by": str(Path(watchkeeper.__file__).parents[1]), "turn": os.environ.get("TURN")}
    with open(os.environ["JOURNAL"], "a") as journal:
        journal.write(json.dumps(line) + "\\n")


def reconcile(resource, client):
    note(resource)
    places = {part: resource.namespace for part in resource.spec["parts"] + OWN_PARTS}
    places |= {"far": resource.spec["far"]} if "far" in resource.spec else {}
    for part, namespace in places.items():
        metadata = {"name": f"{resource.name}-{part}", "namespace": namespace}
        client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})


def only_note(resource, client):
    note(resource)


def finalize(resource, client):
    note(resource, finalizing=True)


def stamp(admission):
    admission.object["metadata"].setdefault("labels", {}).setdefault("stamped", os.environ.get("TURN", ""))
"""
# The random value shows any upgrade or reinstall, and the hook's UID shows that it ran again.
TEMPLATE = """
{{- range .Values.parts }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ $.Release.Name }}-{{ . }}"}
data: {password: "{{ randAlphaNum 12 }}"}
{{- end }}
{{- with .Values.far }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ $.Release.Name }}-far", namespace: "{{ . }}"}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-hook"
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
"""
GUARD = """
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.assert: {that: "'forbidden' not in admission.object.spec.parts", fail_msg: no such part}
"""

FINALIZER = "example.com/clean-up"
ENTRIES = {
    "role": {"role": "parts", "finalizer": {"name": FINALIZER, "vars": {"finalizing": True}}},
    "chart": {"chart": "helm-charts/parts"},
    "handler": {"handler": "parts:reconcile", "finalizer": {"name": FINALIZER, "handler": "parts:finalize"}},
}
MUTATING = {"type": "mutating", "handler": "parts:stamp", "path": "/stamp"}
VALIDATING = {"type": "validating", "playbook": "guard.yml", "path": "/guard", "timeoutSeconds": 30}


def files(own_parts=()):
    """The role and the handler make `own_parts` whatever the spec says."""
    return {
        "roles/parts/tasks/main.yml": ROLE.replace("OWN_PARTS", repr(list(own_parts))),
        "parts.py": HANDLERS.replace("OWN_PARTS", repr(list(own_parts))),
        "helm-charts/parts/Chart.yaml": {"apiVersion": "v2", "name": "parts", "version": "1.0.0"},
        "helm-charts/parts/templates/parts.yaml": TEMPLATE,
        "guard.yml": GUARD,
    }


def read_journal(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
