"""Runs one project on a version, and turns all that users and their programs can read of it into facts."""

import json
import os
import re

from prometheus_client.parser import text_string_to_metric_families

from helpers import Kind, config_map, write_project
from promises import content
from promises.shapes import shape
from promises.versions import HERE
from watchkeeper.testing import Operator, eventually
from webhook_helpers import Server

PATIENCE = 120
GROUP = "survey.example.com"
KINDS = {type: Kind(f"By{type}", GROUP) for type in content.ENTRIES}
PROBE = Kind("Probe", GROUP)
SPEC = {"replicaCount": 2, "nestedMap": {"innerKey": ["{{ 6 * 7 }}"]}, "useHTTPS": True}
# How Watchkeeper keeps its own books is its own affair; test_upgrade.py checks that they can be read.
BOOKKEEPING = ("watchkeeper",)
STABLE_LABELS = {"controller", "name", "GVK", "webhook", "group", "kind", "result", "le"}

WRITE_VARIABLES = """
    - ansible.builtin.copy:
        dest: "{{ lookup('env', 'FINDINGS') }}/NAME.json"
        content: "{{ VALUE | to_json }}"
"""
PROBE_PLAYBOOK = f"""
- hosts: localhost
  gather_facts: false
  tasks:
    - kubernetes.core.k8s_info: {{kind: ConfigMap, name: settings, namespace: "{{{{ meta.namespace }}}}"}}
    - operator_sdk.util.osdk_metric:
        {{name: probes_total, description: Probes., counter: {{increment: true}}}}
    - ansible.builtin.command: env
      register: environment_of_tasks
    - ansible.builtin.fail: {{msg: it was asked for}}
      when: broken is defined
{WRITE_VARIABLES.replace("NAME", "variables").replace("VALUE", "hostvars.localhost")}
"""
ADMIT_PLAYBOOK = f"""
- hosts: localhost
  gather_facts: false
  tasks:
{WRITE_VARIABLES.replace("NAME", "admission").replace("VALUE", "admission")}
    - ansible.builtin.set_fact:
        admission_warnings: [careful]
        admission_object: "{{{{ admission.object | combine({{'spec': {{'added': 1}}}}) }}}}"
"""
CONVERT_PLAYBOOK = f"""
- hosts: localhost
  gather_facts: false
  tasks:
{WRITE_VARIABLES.replace("NAME", "conversion").replace("VALUE", "conversion")}
    - ansible.builtin.set_fact:
        converted_object: >-
          {{{{ conversion.object | combine({{'apiVersion': conversion.desired_api_version}}) }}}}
"""
WEBHOOKS = [
    {"type": "mutating", "playbook": "admit.yml", "timeoutSeconds": 30},
    {"type": "conversion", "playbook": "convert.yml", "timeoutSeconds": 30},
    content.VALIDATING,
]


def survey(version, sandbox, cluster, folder):
    """Return a set of facts for each topic. `cluster` is a client in a namespace of its own."""
    files = {"probe.yml": PROBE_PLAYBOOK, "admit.yml": ADMIT_PLAYBOOK, "convert.yml": CONVERT_PLAYBOOK}
    watches = [kind.watch(**content.ENTRIES[type], prune=True) for type, kind in KINDS.items()]
    watches.append(PROBE.watch(playbook="probe.yml", vars={"fromEntry": "{{ 1 + 1 }}"}, webhooks=WEBHOOKS))
    project = write_project(folder / "project", watches, content.files() | files, [*KINDS.values(), PROBE])
    server, far = Server(), cluster.new_namespace("far")
    server.write_certificate(folder / "certificate")
    env = {"FINDINGS": str(folder), "JOURNAL": str(folder / "journal"), "LOOKUPS": str(folder / "lookups")}
    env["PYTHONPATH"] = os.pathsep.join(map(str, (version.source, HERE / "probes")))
    args = [*server.flags, f"--webhook-cert-path={folder / 'certificate'}"]
    args += ["--sharded", "--leader-election-id=survey", f"--leader-election-namespace={cluster.namespace}"]
    args += ["--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s"]

    def output_of(*command):
        flags = (f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}", "--output=json")
        return json.loads(version.operator(*command, *flags, cwd=project, env=env).stdout)

    with Operator(project, sandbox, namespace=cluster.namespace, args=args, env=env) as operator:
        cluster.create(config_map("settings"))
        spec = {"parts": ["a", "b"], "far": far.namespace}
        made = [*(kind.new(type, spec) for type, kind in KINDS.items()), PROBE.new("probe", SPEC)]
        made = [cluster.create(resource) for resource in made]
        failing = cluster.create(PROBE.new("failing", {"broken": True}))
        resources = [cluster.wait_ready(resource, timeout=PATIENCE) for resource in made]
        resources.append(cluster.wait_condition(failing, "Ready", "False", timeout=PATIENCE))
        # Paused, it is not retried, so its status holds still.
        cluster.patch(failing, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}})
        resources[-1] = cluster.wait_condition(failing, "Paused", timeout=PATIENCE)
        events = [eventually(lambda each=each: cluster.events(each), PATIENCE) for each in resources]
        facts = {"webhooks": _webhook_answers(server), "metrics": _metrics(operator.metrics_text())}
        facts["logs"] = _logs(operator.records)
        facts["marks"] = _marks(resources, [*cluster.list("ConfigMap"), *far.list("ConfigMap")])
        facts["marks"] |= {f"there is an Event {each['reason']}" for some in events for each in some}

    facts["variables"] = _variables(folder)
    facts["explain"] = set()
    for resource in resources:
        name = resource["metadata"]["name"]
        facts["explain"] |= shape(f"explain {name}", output_of("explain", f"{resource['kind']}/{name}"))
    # The plan has a creation, an update and a prune.
    planned = [KINDS[type].new(type, spec | {"parts": ["a", "c"]}) for type in ("role", "chart")]
    (folder / "planned.yaml").write_text("\n---\n".join(map(json.dumps, planned)))
    facts["plan"] = shape(
        "plan", _without_objects(output_of("plan", f"--filename={folder / 'planned.yaml'}"))
    )
    facts["lookups"] = set((folder / "lookups").read_text().split())
    return facts


def _metrics(text):
    facts = {f"{name} is a {type}" for name, type in re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE)}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            facts.add(f"{sample.name} has the labels {sorted(sample.labels)}")
            stable = STABLE_LABELS & sample.labels.keys()
            facts |= {f"{sample.name} has {label}={sample.labels[label]}" for label in stable}
    return facts


def _logs(records):
    """Take what every record has, and the records of runs. Others come and go with the machine's load."""
    facts = {f"every record has {key}" for key in set.intersection(*map(set, records))}
    of_runs = [record for record in records if "job" in record and record["level"] in ("info", "error")]
    return facts.union(*(shape("the record of a run", record) for record in of_runs))


def _marks(resources, children):
    facts = set()
    for resource in resources:
        name, status = resource["metadata"]["name"], dict(resource["status"])
        facts |= {f"{name} has the finalizer {each}" for each in resource["metadata"].get("finalizers", ())}
        for each in status.pop("conditions"):
            facts |= shape(f"{name} {each['type']}={each['status']}", each)
        facts |= shape(f"{name} status", {key: status[key] for key in status.keys() - BOOKKEEPING})
    for child in children:
        marks = {key: child["metadata"].get(key) for key in ("labels", "annotations", "ownerReferences")}
        facts |= shape(child["metadata"]["name"], {key: value for key, value in marks.items() if value})
    return facts


def _webhook_answers(server):
    obj, user = PROBE.new(spec={"parts": ["forbidden"]}), {"username": "alice", "groups": ["staff"]}
    request = {"operation": "UPDATE", "oldObject": obj, "userInfo": user, "dryRun": False}
    facts = shape("a mutation", server.ask(f"/mutate-{GROUP.replace('.', '-')}-v1-probe", obj, **request))
    facts |= shape("a refusal", server.ask("/guard", obj, **request))
    review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}
    review["request"] = {"uid": "1", "desiredAPIVersion": f"{GROUP}/v2", "objects": [obj]}
    return facts | shape("a conversion", server.post("/convert", review)[1])


def _variables(folder):
    def read(name):
        return json.loads((folder / f"{name}.json").read_text())

    found = read("variables")
    facts = shape("admission", read("admission"), with_values=True)
    facts |= shape("conversion", read("conversion"), with_values=True)
    facts |= {f"a playbook gets {name}" for name in found}
    whole = "_survey_example_com_probe"
    for name in ("replica_count", "nested_map", "use_http_s", "fromEntry", f"{whole}_spec"):
        facts |= shape(name, found.get(name), with_values=True)
    for name in ("ansible_operator_meta", "meta"):
        facts |= shape(name, found.get(name))
    facts |= shape(whole, {key: found.get(whole, {}).get(key) for key in ("apiVersion", "kind", "spec")})
    names = (line.partition("=")[0] for line in found["environment_of_tasks"]["stdout_lines"])
    return facts | {
        f"a task gets ${name}" for name in names if name.startswith(("K8S", "KUBE", "WATCHKEEPER"))
    }


def _without_objects(plan):
    """Keep only the outline of the planned objects, whose insides are Kubernetes' and Helm's."""
    for change in plan["changes"]:
        change |= {side: change[side] and {"kind": change[side]["kind"]} for side in ("before", "after")}
    return plan
