"""A role, a chart and a handler that leave the same evidence.

Each resource NAME has ConfigMap NAME with its spec's value, and NAME-kept, which must outlive it.
Runs of the role and the handler also sign NAME-pen several times, and their finalizers leave NAME-tomb.
"""

from helpers import Kind, write_project

GROUP = "soak.example.com"
ROLE, CHART, CODE = KINDS = [Kind(name, GROUP) for name in ("Byrole", "Bychart", "Bycode")]

_FILES = {
    "roles/soak/defaults/main.yml": """
        own: "{{ ansible_operator_meta.name }}"
        keep: {watchkeeper.dev/ownership: keep}
        finalizing: false
        """,
    "roles/soak/tasks/main.yml": """
        - set_fact: {run: "{{ 999999999 | random }}"}
        - k8s:
            definition:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                name: "{{ own }}{{ item.suffix }}"
                namespace: "{{ ansible_operator_meta.namespace }}"
                annotations: "{{ item.annotations | default({}) }}"
              data: "{{ item.data | default({}) }}"
          loop: "{{ [{'suffix': '-tomb', 'annotations': keep}] if finalizing else children }}"
          vars:
            children:
              - {suffix: -pen, data: {run: "r{{ run }}", stroke: a}}
              - {suffix: -kept, annotations: "{{ keep }}"}
              - {suffix: -pen, data: {run: "r{{ run }}", stroke: b}}
              - {suffix: "", data: {value: "{{ value }}"}}
              - {suffix: -pen, data: {run: "r{{ run }}", stroke: c}}
        """,
    "soak_handlers.py": """
        import secrets
        import time

        KEEP = {"watchkeeper.dev/ownership": "keep"}


        def put(client, name, data=None, annotations=None):
            metadata = {"name": name, "annotations": annotations or {}}
            client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}})


        def apply(resource, client):
            run = secrets.token_hex()
            put(client, f"{resource.name}-kept", annotations=KEEP)
            for stroke in "abc":
                put(client, f"{resource.name}-pen", {"run": run, "stroke": stroke})
                time.sleep(0.1)
            put(client, resource.name, {"value": resource.spec["value"]})


        def finalize(resource, client):
            put(client, f"{resource.name}-tomb", annotations=KEEP)
        """,
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "soak", "version": "1.0.0"},
    "chart/templates/all.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
        data:
          value: {{ .Values.value | quote }}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}-kept
          annotations: {helm.sh/resource-policy: keep}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata:
          name: {{ .Release.Name }}-only-uninstall-removes-this
        """,
}


def write(folder):
    """No period is short enough to fire, so nothing but the watches can bring a repair."""
    name, common = f"{GROUP}/finalizer", {"reconcilePeriod": "10h", "timeout": "30s"}
    watches = [
        ROLE.watch(role="soak", finalizer={"name": name, "vars": {"finalizing": True}}, **common),
        CHART.watch(chart="chart", **common),
        CODE.watch(
            handler="soak_handlers:apply",
            finalizer={"name": name, "handler": "soak_handlers:finalize"},
            **common,
        ),
    ]
    return write_project(folder, watches, _FILES, KINDS)
