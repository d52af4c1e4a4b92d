"""A role, a chart and a handler that leave the same evidence.

Each resource NAME has ConfigMap NAME with its spec's value, and NAME-kept, which must outlive it.
Runs of the role and the handler also sign NAME-pen several times, and their finalizers leave NAME-tomb.

The scenarios have kinds of their own. Those with `prune` keep NAME, NAME-far in another namespace and, if the
spec asks, NAME-extra. Each run of the kind with `runOnce` signs NAME-ran, which outlives it.
A Tenant's runs add the name of their release to ConfigMap NAME, and those of a bad release then fail.
"""

import json

from helpers import Kind, write_project
from soak.oracle import NEIGHBOUR, OPERATOR, Place

GROUP = "soak.example.com"
ROLE, CHART, CODE = KINDS = [Kind(name, GROUP) for name in ("Byrole", "Bychart", "Bycode")]
PRUNING_ROLE, PRUNING_CODE, ONCE, SPLIT = (
    Kind(name, GROUP) for name in ("Pruningrole", "Pruningcode", "Onlyonce", "Splitchart")
)
TENANT, MAX_UNAVAILABLE = Kind("Tenant", GROUP), 2
CHARTS, PRUNING = (CHART, SPLIT), (PRUNING_ROLE, PRUNING_CODE)
CUSTOM = {kind.kind: kind for kind in (*KINDS, PRUNING_ROLE, PRUNING_CODE, ONCE, SPLIT)}
ELSEWHERE = "elsewhere"
VOLUME_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
API_VERSIONS = {
    "ValidatingAdmissionPolicyBinding": "admissionregistration.k8s.io/v1",
    **dict.fromkeys(CUSTOM, f"{GROUP}/v1"),
    **dict.fromkeys(("ConfigMap", "Secret", "PersistentVolumeClaim", "Pod", "Event"), "v1"),
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "Job": "batch/v1",
}

SURROUNDINGS = f"""
apiVersion: v1
kind: Namespace
metadata: {{name: {ELSEWHERE}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: soak}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: Group, name: "system:serviceaccounts:default"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: soak}}
spec:
  matchConstraints:
    resourceRules:
      - {{apiGroups: [{GROUP}], apiVersions: [v1], resources: ["*"], operations: [CREATE, UPDATE]}}
  validations:
    - message: annotations of watchkeeper.dev are not allowed
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key,
        !key.startsWith('watchkeeper.dev/') || (oldObject != null && has(oldObject.metadata.annotations)
        && key in oldObject.metadata.annotations
        && oldObject.metadata.annotations[key] == object.metadata.annotations[key]))
"""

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
    "roles/pruning/defaults/main.yml": """
        own: "{{ ansible_operator_meta.name }}"
        extra: false
        mishap: ""
        """,
    "roles/pruning/templates/map.yml.j2": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ own }}{{ suffix }}
          namespace: {{ place | default('default') }}
          labels: {app: {{ own }}}
        data:
          value: {{ no_such_variable if fails | default(false) else value }}
        """,
    "roles/pruning/tasks/main.yml": """
        - kubernetes.core.k8s: {template: map.yml.j2}
          vars: {suffix: ""}
        - meta: end_play
          when: mishap == "end_play"
        - kubernetes.core.k8s: {template: map.yml.j2}
          vars: {suffix: -far, place: elsewhere, fails: "{{ mishap == 'ignore_errors' }}"}
          ignore_errors: "{{ mishap == 'ignore_errors' }}"
        - when: extra
          block:
            - kubernetes.core.k8s: {template: map.yml.j2}
              vars: {suffix: -extra, fails: "{{ mishap == 'rescue' }}"}
          rescue:
            - assert: {that: mishap == "rescue"}
        """,
    "soak_handlers.py": """
        import secrets
        import time

        from watchkeeper import ApiError, PermanentError

        KEEP = {"watchkeeper.dev/ownership": "keep"}


        def put(client, name, data=None, annotations=None, **metadata):
            metadata |= {"name": name, "annotations": annotations or {}}
            client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}})


        def apply(resource, client):
            run = secrets.token_hex()
            put(client, f"{resource.name}-kept", annotations=KEEP)
            for stroke in "abc":
                put(client, f"{resource.name}-pen", {"run": run, "stroke": stroke})
                time.sleep(0.1)
            put(client, resource.name, {"value": resource.spec["value"]})


        def prune(resource, client):
            data, labels = {"value": resource.spec["value"]}, {"app": resource.name}
            put(client, resource.name, data, labels=labels)
            if resource.spec.get("mishap"):
                try:
                    put(client, f"{resource.name}-settings", {"not a key": ""})
                except ApiError:
                    return
            put(client, f"{resource.name}-far", data, labels=labels, namespace="elsewhere")
            if resource.spec.get("extra"):
                put(client, f"{resource.name}-extra", data, labels=labels)


        def once(resource, client):
            put(client, f"{resource.name}-ran", {"run": secrets.token_hex()}, KEEP)
            put(client, resource.name, {"value": resource.spec["value"]})


        def tenant(resource, client):
            release = resource.vars["release"]
            mark = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": resource.name}}
            client.apply(mark | {"data": {release: ""}}, field_manager=release)
            if release.startswith("bad"):
                raise PermanentError("a bad template")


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
        {{- if .Values.port }}
        ---
        apiVersion: v1
        kind: Service
        metadata:
          name: {{ .Release.Name }}
        spec:
          ports: [{port: {{ .Values.port }}}]
        {{- end }}
        {{- if .Values.hook }}
        ---
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: {{ .Release.Name }}-hook
          annotations: {helm.sh/hook: pre-delete}
        spec:
          template:
            spec: {restartPolicy: Never, containers: [{name: backup, image: backup}]}
        {{- end }}
        """,
    "chart/templates/volume.yaml": """
        {{- if .Values.volume }}
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: {{ .Release.Name }}-data
        spec: SPEC
        {{- end }}
        """.replace("SPEC", json.dumps(VOLUME_SPEC)),
}


def write(folder, release="first"):
    """No period is short enough to fire, so nothing but the watches and the records can bring a repair."""
    name, common = f"{GROUP}/finalizer", {"reconcilePeriod": "10h", "timeout": "90s", "runOnStart": "changed"}
    finalizer = {"name": name, "handler": "soak_handlers:finalize"}

    def split(operator):
        return SPLIT.watch(chart="chart", selector={"matchLabels": {"served-by": operator}}, **common)

    watches = [
        ROLE.watch(role="soak", finalizer={"name": name, "vars": {"finalizing": True}}, **common),
        CHART.watch(chart="chart", **common),
        CODE.watch(handler="soak_handlers:apply", finalizer=finalizer, **common),
        PRUNING_ROLE.watch(role="pruning", prune=True, **common),
        PRUNING_CODE.watch(handler="soak_handlers:prune", prune=True, **common),
        ONCE.watch(handler="soak_handlers:once", runOnce=True, finalizer=finalizer, **common),
        split(OPERATOR),
        TENANT.watch(
            handler="soak_handlers:tenant",
            vars={"release": release},
            rollout={"maxUnavailable": MAX_UNAVAILABLE},
            **common,
        ),
    ]
    return write_project(
        folder, watches, _FILES | {"neighbour.yaml": [split(NEIGHBOUR)]}, [*CUSTOM.values(), TENANT]
    )


def children(resource):
    """Return the places of all that a resource can have made, and that goes with it."""
    kind, name = CUSTOM[resource.kind], resource.name
    if kind in CHARTS:
        others = [Place("ClusterRole", f"{name}-only-uninstall-removes-this", ""), volume(name)]
    elif kind in PRUNING:
        others = [far(name), Place("ConfigMap", f"{name}-extra")]
    else:
        others = [Place("ConfigMap", f"{name}-pen")]
    return [Place("ConfigMap", name), *others]


def records(resource):
    return Place("Secret", f"sh.helm.release.v1.{resource.name}.v*")


def while_installing(resource):
    """A first install that fails is undone. Helm's records of a living release come and go at any time."""
    return [*children(resource), records(resource)]


def far(name):
    return Place("ConfigMap", f"{name}-far", ELSEWHERE)


def volume(name):
    return Place("PersistentVolumeClaim", f"{name}-data")


def type_of(kind):
    return {"apiVersion": API_VERSIONS[kind], "kind": kind}


def stub(place):
    return type_of(place.kind) | {"metadata": {"name": place.name, "namespace": place.namespace}}


def place_of(obj):
    return Place(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace", ""))
