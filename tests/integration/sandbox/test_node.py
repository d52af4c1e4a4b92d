"""The simulated node, under Kubernetes' own scheduler and controllers."""

import os
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest
from kubernetes.client import CoreV1Api
from kubernetes.config import new_client_from_config
from kubernetes.stream import stream

from helpers import Kind, config_map, unique_group, write_files
from pod_specs import claim, container, controlled, pod, service
from scripted_operator import secret
from watchkeeper.project.pod_rules import load_pod_rules
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.testing import condition, eventually


@pytest.fixture(scope="class")
def said():
    return []


@pytest.fixture(scope="class")
def node(sandbox, said):
    with sandbox.simulated_node(say=said.append) as started:
        yield started


@pytest.fixture
def cluster(cluster):
    cluster.wait_for("ServiceAccount", "default")
    return cluster


@pytest.fixture
def kubectl(sandbox, cluster, tmp_path):
    def run(*arguments, input="", **env):
        flags = [f"--kubeconfig={sandbox.kubeconfig}", f"-n={cluster.namespace}", f"--cache-dir={tmp_path}"]
        command = [programs.find("kubectl"), *flags, *arguments]
        done = subprocess.run(command, env=os.environ | env, input=input, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


def here(cluster, **rule):
    return rule | {"match": {"namespace": cluster.namespace} | rule.get("match", {})}


def status(cluster, obj):
    return cluster.get(obj)["status"]


def waiting(cluster, obj):
    return status(cluster, obj)["containerStatuses"][0]["state"]["waiting"]


@pytest.mark.usefixtures("node")
class TestWithTheNode:
    def test_a_deployment_rolls_out_behind_its_load_balancer_and_goes_away(self, cluster):
        web = cluster.create(controlled("Deployment", pod("web"), replicas=2))
        balancer = cluster.create(service("web", type="LoadBalancer"))
        cluster.patch(web, {"spec": {"template": {"spec": {"containers": [container(image="new")]}}}})

        def serves_only_the_new_pods():
            pods = cluster.list("Pod")
            assert [each["status"]["containerStatuses"][0]["image"] for each in pods] == ["new", "new"]
            [addresses] = cluster.get("Endpoints", "web")["subsets"]
            assert {each["ip"] for each in addresses["addresses"]} == {
                each["status"]["podIP"] for each in pods
            }
            assert len(addresses["addresses"]) == status(cluster, web)["availableReplicas"] == 2

        eventually(serves_only_the_new_pods)
        assert eventually(lambda: status(cluster, balancer)["loadBalancer"]["ingress"][0]["ip"])
        cluster.delete(web)
        eventually(lambda: not cluster.list("Pod"))

    def test_a_daemon_on_the_hosts_network_can_be_an_endpoint(self, cluster):
        cluster.create(controlled("DaemonSet", pod("agent", hostNetwork=True)))
        cluster.create(service("agent"))
        assert eventually(lambda: cluster.get("Endpoints", "agent")["subsets"][0]["addresses"])

    def test_a_claim_is_bound_grown_and_reclaimed(self, cluster):
        mounting = container(volumeMounts=[{"name": "data", "mountPath": "/data"}])
        db = cluster.create(
            controlled("StatefulSet", pod("db", mounting), volumeClaimTemplates=[claim("data")])
        )
        unknown = cluster.create(claim("unknown", storageClassName="absent"))
        eventually(lambda: status(cluster, db).get("readyReplicas"))
        data = cluster.get("PersistentVolumeClaim", "data-db-0")

        cluster.patch(data, {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})
        eventually(lambda: status(cluster, data)["capacity"] == {"storage": "2Gi"})
        cluster.delete(db)
        cluster.delete(data)

        cluster.wait_gone("PersistentVolume", data["spec"]["volumeName"])
        assert status(cluster, unknown)["phase"] == "Pending"

    def test_a_class_of_the_users_waits_for_its_first_consumer(self, cluster):
        head = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": cluster.namespace},
        }
        cluster.create(
            head | {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
        )
        used, unused = (cluster.create(claim(name, storageClassName=cluster.namespace)) for name in "ab")
        user = pod("user", volumes=[{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}])
        cluster.wait_condition(cluster.create(user), "Ready")
        assert [status(cluster, each)["phase"] for each in (used, unused)] == ["Bound", "Pending"]

    def test_jobs_end_as_their_rules_say(self, cluster, node):
        node.add_rules(here(cluster, match={"name": "bad-*"}, state="Failed"))
        jobs = {
            name: cluster.create(controlled("Job", pod(name, restartPolicy=policy), backoffLimit=0))
            for name, policy in (("good", "Never"), ("bad-once", "Never"), ("bad-often", "OnFailure"))
        }
        for name, job in jobs.items():
            cluster.wait_condition(job, "Complete" if name == "good" else "Failed")

    def test_a_pod_waits_for_its_secret_and_config_map_and_then_needs_them_no_more(self, cluster, node):
        env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]
        main = container(env=env, volumeMounts=[{"name": "conf", "mountPath": "/conf"}])
        app = cluster.create(pod("app", main, volumes=[{"name": "conf", "configMap": {"name": "conf"}}]))
        message = 'MountVolume.SetUp failed for volume "conf" : configmap "conf" not found'
        eventually(lambda: message in [event["message"] for event in cluster.events(app)])
        eventually(lambda: waiting(cluster, app) == {"reason": "ContainerCreating"})

        conf = cluster.create(config_map("conf"))
        eventually(lambda: waiting(cluster, app).get("message") == 'secret "login" not found')
        login = cluster.create(secret("login", password="long enough"))
        cluster.wait_condition(app, "Ready")

        cluster.delete(conf)
        cluster.delete(login)
        cluster.patch(app, [{"op": "replace", "path": "/spec/containers/0/image", "value": "new"}])
        eventually(lambda: status(cluster, app)["containerStatuses"][0]["image"] == "new")
        cluster.wait_condition(app, "Ready", timeout=0)

    def test_a_rule_starts_a_pod_that_wants_what_the_sandbox_lacks(self, cluster, node):
        needy = container(envFrom=[{"secretRef": {"name": "from-a-job"}}])
        picky = cluster.create(pod("picky", needy, nodeSelector={"disk": "ssd"}))
        eventually(lambda: condition(cluster.get(picky), "PodScheduled")["reason"] == "Unschedulable")
        node.add_rules(here(cluster, state="Running"))
        cluster.wait_condition(picky, "Ready")

    @pytest.mark.parametrize("websockets", ["true", "false"])
    def test_kubectl_gets_the_answers_of_rules(self, cluster, node, kubectl, websockets):
        long = "é" * 100_000
        answers = [{"command": "psql *", "stdout": long}, {"command": "[ -f *", "stderr": "no\n", "rc": 3}]
        node.add_rules(here(cluster, exec=answers))
        cluster.wait_condition(cluster.create(pod("db")), "Ready")
        env = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets}

        assert kubectl("exec", "-i", "db", "--", "psql", "-c", "select 1", input="x" * 200_000, **env)[
            :2
        ] == (0, long)
        assert kubectl("exec", "db", "--", "[", "-f", "a", "]", **env) == (
            3,
            "",
            "no\ncommand terminated with exit code 3\n",
        )
        assert [(each.pod, each.container, each.argv) for each in node.execs[-2:]] == [
            ("db", "main", ("psql", "-c", "select 1")),
            ("db", "main", ("[", "-f", "a", "]")),
        ]

    def test_a_client_may_send_input_after_the_answer_has_come(self, sandbox, cluster, node):
        node.add_rules(here(cluster, exec=[{"command": "psql", "stdout": "done"}]))
        cluster.wait_condition(cluster.create(pod("db")), "Ready")
        call = CoreV1Api(new_client_from_config(str(sandbox.kubeconfig))).connect_get_namespaced_pod_exec
        options = {"command": ["psql"], "stdin": True, "stdout": True, "_preload_content": False}
        session = stream(call, "db", cluster.namespace, **options)
        eventually(session.peek_stdout)
        for _ in range(5):
            session.update(timeout=0.02)
            session.write_stdin("x" * 1_000_000)
        session.run_forever(timeout=30)
        assert (session.read_stdout(), session.returncode) == ("done", 0)

    def test_an_unanswered_command_does_not_run_and_prints_a_rule_that_works(
        self, cluster, node, kubectl, tmp_path
    ):
        cluster.create(secret("login", password="correct-horse"))
        cluster.wait_condition(cluster.create(pod("db", container("unanswered"))), "Ready")
        command = ["exec", "db", "--", "sh", "-c", f'touch "{tmp_path}/ran"\necho [a]? correct-horse \\']

        code, _, complaint = kubectl(*command)
        rule = complaint.splitlines()[1]
        node.use(load_pod_rules(write_files(tmp_path, {"tests/pods.yaml": rule})))

        assert (code, kubectl(*command)[0]) == (126, 0)
        assert "tests/pods.yaml" in complaint
        assert "correct-horse" not in complaint
        assert not (tmp_path / "ran").exists()

    def test_logs_come_from_rules_and_only_from_started_containers(self, cluster, node, kubectl):
        node.add_rules(
            here(cluster, logs="one\ntwo"),
            here(cluster, match={"image": "*:broken"}, state="ImagePullBackOff"),
        )
        app = cluster.create(pod("app", container(), container("second", "app:broken")))
        cluster.wait_condition(app, "ContainersReady", "False")
        assert kubectl("logs", "app", "-c=main")[1] == "one\ntwo\n"
        assert kubectl("logs", "app", "-c=main", "--tail=1")[1] == "two\n"
        assert "is waiting to start" in kubectl("logs", "app", "-c=second")[2]
        assert 'container not found ("second")' in kubectl("exec", "app", "-c=second", "--", "true")[2]

    def test_the_kubelet_answers_only_the_api_server(self, sandbox, cluster):
        port = cluster.get("Node", "simulated")["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
        tls, answer = ssl.create_default_context(cafile=sandbox.ca_file), b""
        with (
            tls.wrap_socket(
                socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1"
            ) as client,
            suppress(OSError),
        ):
            client.sendall(b"GET /pods HTTP/1.1\r\nHost: node\r\n\r\n")
            answer = client.recv(100)
        assert answer == b""

    def test_a_webhook_behind_a_service_is_skipped_and_that_is_said_once(self, cluster, said):
        webhook = {
            "name": "refuse.example.com",
            "clientConfig": {"service": {"namespace": cluster.namespace, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        configuration = head | {"metadata": {"name": cluster.namespace}, "webhooks": [webhook]}
        for write in (cluster.create, lambda obj: cluster.patch(obj, {"webhooks": [webhook]})):
            write(configuration)
            eventually(lambda: cluster.get(configuration)["webhooks"][0]["matchConditions"])
            eventually(lambda: cluster.create(config_map("free"), dry_run=True))
        assert cluster.apply(configuration)["webhooks"][0]["matchConditions"]
        assert len([line for line in said if cluster.namespace in line]) == 1

    @pytest.mark.slow
    def test_an_api_service_does_not_hold_up_a_namespace(self, cluster, said):
        group, doomed = unique_group(), cluster.new_namespace()
        spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
        spec |= {"service": {"namespace": cluster.namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
        head = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
        api = cluster.create(head | {"metadata": {"name": f"v1.{group}"}, "spec": spec})
        cluster.wait_condition(api, "Available", "False")
        held = doomed.create(config_map("held", finalizers=["example.com/hold"]))

        cluster.delete("Namespace", doomed.namespace)
        eventually(
            lambda: condition(cluster.get("Namespace", doomed.namespace), "NamespaceFinalizersRemaining")
        )
        doomed.patch(held, {"metadata": {"finalizers": None}})

        cluster.wait_gone("Namespace", doomed.namespace)
        assert len([line for line in said if group in line]) == 1

    def test_there_is_one_node_at_a_time(self, sandbox):
        with pytest.raises(UserError, match="has its simulated node already"), sandbox.simulated_node():
            pass


def test_the_fixture_gives_a_node(pods, cluster):
    assert cluster.wait_condition(cluster.create(pod("app")), "Ready")
    assert pods.commands == []


def test_a_sandbox_is_as_before_once_its_node_is_gone(sandbox, cluster):
    with sandbox.simulated_node():
        cluster.wait_condition(cluster.create(controlled("Deployment", pod("web"))), "Available")
    eventually(lambda: [each["status"]["phase"] for each in cluster.list("Pod")] == ["Pending"])
    assert cluster.list("Node") == []
    assert "storageClassName" not in cluster.create(claim("data"))["spec"]


def test_a_projects_prerequisites_are_installed_first(sandbox, cluster, tmp_path):
    other, own = Kind("Route"), Kind()
    files = {
        "tests/crds/a-default-route.yaml": other.new("default", namespace=cluster.namespace),
        "tests/crds/crds.yaml": other.crd(),
        "tests/crds/stale-copy.yaml": own.crd(
            {"type": "object", "required": ["absent"], "properties": {"absent": {"type": "string"}}}
        ),
        "deploy/crds/crd.yaml": own.crd(),
    }
    assert [crd["spec"]["group"] for crd in sandbox.install_project(write_files(tmp_path, files))] == [
        own.group
    ]
    assert cluster.get(other.gvk, "default")
    eventually(lambda: cluster.create(own.new()))
