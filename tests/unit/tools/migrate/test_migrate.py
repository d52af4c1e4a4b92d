"""`operator migrate` on projects as operator-sdk writes them."""

import codecs
import re
import textwrap
from pathlib import Path

import pytest

from helpers import write_files
from scaffolding import init, invoke, new, operator, refusal, snapshot, verbs
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project
from watchkeeper.tools.shipping.images import BASE_IMAGE

ANSIBLE = "quay.io/operator-framework/ansible-operator"
HELM = "quay.io/operator-framework/helm-operator"
PIN = "ansible-core>=2.18,<2.19"
COPIES = "COPY watches.yaml ${HOME}/watches.yaml\n"
MANAGER, ROLE = "config/manager/manager.yaml", "config/rbac/role.yaml"
DEPLOYMENT = """\
apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  template:
    spec:
      serviceAccountName: shop
      containers:
      - name: manager
        args:
          - --leader-election-id=shop
        resources:
          limits:
            memory: 128Mi  # Enough so far.
        securityContext:
          readOnlyRootFilesystem: true
"""
OLD_DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  template:
    spec:
      containers:
        - name: ansible
          command: [/usr/local/bin/ao-logs, /tmp/ansible-operator/runner, stdout]
          image: REPLACE_IMAGE
        - name: operator
          # Replace this with the built image name
          image: REPLACE_IMAGE
          env:
            - {name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
"""
RULES = """\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shop
rules:
  # What the shop needs.
  - apiGroups: [""]
    resources: [secrets, pods]
    verbs: ["*"]
  - apiGroups: [example.com]
    resources: ["*"]
    verbs: ["*"]
"""
MAKEFILE = """\
run: ansible-operator ## Run it.
\t$(ANSIBLE_OPERATOR) run
docker-build:
\tdocker build -t ${IMG} .
bundle-build:
\tdocker build -f bundle.Dockerfile -t $(BUNDLE_IMG) .
deploy:
\t$(KUSTOMIZE) build config/default
"""
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "shops.example.com"},
    "spec": {
        "group": "example.com",
        "names": {"kind": "Shop", "plural": "shops"},
        "versions": [{"name": "v1"}],
    },
}
ENTRY = {"group": "example.com", "version": "v1", "kind": "Shop"}
SAMPLE = {"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "a"}}
FILES = {
    "Dockerfile": f"# The shop.\nFROM {ANSIBLE}:v1.42.3\n\n{COPIES}",
    "Makefile": MAKEFILE,
    MANAGER: DEPLOYMENT,
    ROLE: RULES,
    "config/crd/bases/shops.yaml": CRD,
    "watches.yaml": [ENTRY | {"role": "shop"}],
    "roles/shop/tasks/main.yml": [{"debug": {"msg": "Hello"}}],
}
CHART = {
    "Dockerfile": f"FROM {HELM}:v1.42.3\n{COPIES}",
    "watches.yaml": [ENTRY | {"chart": "shop"}],
    "shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
}
INSTALLING = f"FROM {ANSIBLE}\nCOPY requirements.txt .\nRUN pip3 install -r requirements.txt\n"


def project(folder, changes=None):
    """A file whose content is None is left out."""
    files = FILES | (changes or {})
    return write_files(folder, {path: content for path, content in files.items() if content is not None})


def migrated(folder, options=""):
    """Also prove that --check foretells the edits and makes none, and that a second run makes none."""
    before = snapshot(folder)
    check = invoke(folder, f"migrate --check {options}")
    assert snapshot(folder) == before
    output = operator(folder, f"migrate {options}")
    after = snapshot(folder)
    assert check.exit_code == (after != before), check.output
    assert diff_of(check.output) == diff_of(output)
    assert "Nothing to edit" in operator(folder, f"migrate {options}")
    assert snapshot(folder) == after
    return " ".join(output.split())


def diff_of(output):
    return re.findall(r"^ {6}[-+] .*", output, re.M)


def pins(folder):
    return [package.text for package in Project(folder).pins().packages]


def pod(path):
    return read_objects(path)[-1]["spec"]["template"]["spec"]


def test_an_ansible_project_gets_its_edits_and_keeps_the_rest(tmp_path):
    migrated(project(tmp_path))

    assert (tmp_path / "Dockerfile").read_text() == textwrap.dedent(f"""\
        # The shop.
        FROM {BASE_IMAGE}

        COPY requirements.txt ${{HOME}}/requirements.txt
        USER root
        RUN pip3 install -r ${{HOME}}/requirements.txt
        USER 1001

        {COPIES}""")
    assert pins(tmp_path) == [PIN]
    assert (tmp_path / MANAGER).read_text().startswith(DEPLOYMENT.replace("128Mi", "384Mi"))
    spec = pod(tmp_path / MANAGER)
    assert spec["containers"][0]["volumeMounts"] == [{"name": "tmp", "mountPath": "/tmp"}]
    assert spec["volumes"] == [{"name": "tmp", "emptyDir": {}}]
    assert (tmp_path / ROLE).read_text().startswith(RULES)
    assert verbs(tmp_path / ROLE, "ClusterRole", "events") == {"create", "patch"}
    assert verbs(tmp_path / ROLE, "ClusterRole", "leases") == set()
    assert (tmp_path / "Makefile").read_text() == (
        MAKEFILE.replace(" ansible-operator", "")
        .replace("$(ANSIBLE_OPERATOR) run", "operator up local")
        .replace("docker build -t ${IMG} .", "operator build --image-builder docker ${IMG}")
    )


def test_a_helm_project_gets_the_slim_base_its_ports_and_no_pin(tmp_path):
    migrated(project(tmp_path, CHART))

    image = Project(tmp_path).image()
    assert image.last("FROM").value == f"{BASE_IMAGE}-helm"
    assert image.last("ENTRYPOINT").words() == ["/tini", "--", "helm-operator", "run"]
    assert pod(tmp_path / MANAGER)["containers"][0]["resources"]["limits"]["memory"] == "256Mi"
    assert not (tmp_path / "requirements.txt").exists()


def test_each_line_is_one_of_the_file_as_it_is_on_disk(tmp_path):
    project(tmp_path, {"Dockerfile": f"FROM {ANSIBLE}:v1.42.3\nRUN rm /usr/lib/python3.9/site-packages/x\n"})
    places = ("Dockerfile", "/usr/lib", "RUN rm"), (MANAGER, "The operator needs", "memory:")

    for line in ("migrate --check", "migrate"):
        output = invoke(tmp_path, line).output
        for path, ending, wanted in places:
            number = int(re.search(rf"{path}:(\d+): {ending}", output)[1])
            assert wanted in (tmp_path / path).read_text().split("\n")[number - 1]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"from {ANSIBLE}@sha256:{'0' * 64} as main", "from {} as main"),
        (f"FROM --platform=$TARGET \\\n  {ANSIBLE}:v1.42.3", "FROM --platform=$TARGET \\\n  {}"),
        (f"ARG TAG=v1.42.3\nFROM {ANSIBLE}:$TAG", "ARG TAG=v1.42.3\nFROM {}"),
        (f'ARG BASE="{ANSIBLE}:main"\nFROM ${{BASE}}', "ARG BASE={}\nFROM ${{BASE}}"),
        ("ARG REPOSITORY\nFROM ${REPOSITORY}:v1", "ARG REPOSITORY\nFROM {}"),
        ("FROM localhost:5000/ansible-operator", "FROM {}"),
        (
            f"FROM {ANSIBLE} AS a\nFROM a\nRUN id&&/bin/dnf up",
            "FROM {}-ubi AS a\nFROM a\nRUN id&&/bin/dnf up",
        ),
        (
            f"FROM fedora\nRUN dnf up\nFROM {ANSIBLE}\n# RUN yum",
            "FROM fedora\nRUN dnf up\nFROM {}\n# RUN yum",
        ),
        (f"FROM {ANSIBLE} AS galaxy\nFROM {ANSIBLE}", "FROM {0} AS galaxy\nFROM {0}"),
        ("FROM registry.redhat.io/openshift4/ose-ansible-rhel9-operator:v4.19", "FROM {}-ubi"),
    ],
)
def test_the_base_is_replaced_however_it_is_named(tmp_path, before, after):
    project(tmp_path, {"Dockerfile": before, "Makefile": f"REPOSITORY ?= {ANSIBLE}\n"})

    migrated(tmp_path, "--ansible-core current")

    assert (tmp_path / "Dockerfile").read_text() == after.format(BASE_IMAGE)


def test_an_image_of_another_base_is_left_to_the_user(tmp_path):
    text = f"FROM {HELM} AS source\nFROM ubi9\nCOPY --from=source /x /usr/local/bin/helm-operator\n"

    output = migrated(project(tmp_path, CHART | {"Dockerfile": text}))

    assert (tmp_path / "Dockerfile").read_text() == text
    assert f"Make it start from {BASE_IMAGE}-helm" in output
    assert "Dockerfile:2: ubi9" in output
    assert "Dockerfile:3: /usr/local/bin/helm-operator" in output


def test_only_an_rpm_for_another_python_is_listed(tmp_path):
    text = f"FROM {ANSIBLE}\nRUN dnf install python3.12-lxml python3-devel python39-ldap git\n"

    assert re.findall(r"Dockerfile:\d+: (python\S+)", migrated(project(tmp_path, {"Dockerfile": text}))) == [
        "python39-ldap"
    ]


def test_a_dockerfile_outside_the_project_is_edited_only_when_it_is_named(tmp_path):
    text = f"FROM {ANSIBLE}:main\nCOPY operator/watches.yaml watches.yaml\n"
    write_files(tmp_path, {".git/HEAD": "", "build/shop/Containerfile": text})
    folder, file = project(tmp_path / "operator", {"Dockerfile": None}), tmp_path / "build/shop/Containerfile"

    assert "--dockerfile. ../build/shop/Containerfile:1" in migrated(folder)
    assert (pins(folder), file.read_text()) == ([PIN], text)

    operator(folder, "migrate --dockerfile ../build/shop/Containerfile")
    assert f"FROM {BASE_IMAGE}\n\nCOPY operator/requirements.txt " in file.read_text()
    assert "Nothing to edit" in operator(folder, "migrate --dockerfile ../build/shop/Containerfile")


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"Dockerfile": INSTALLING, "requirements.txt": "boto3"}, ["boto3", PIN]),
        ({"Dockerfile": INSTALLING, "requirements.txt": "ansible-core==2.19.1\n"}, ["ansible-core==2.19.1"]),
        ({"Dockerfile": f"FROM {ANSIBLE}\nRUN pip3 install 'ansible<12'\n"}, ["ansible<12"]),
        ({"requirements.txt": "molecule\n"}, [PIN]),
        ({".dockerignore": "*\n!watches.yaml\n"}, [PIN]),
        (
            {"Dockerfile": INSTALLING, "requirements.txt": "kubernetes>=11,<12  # Old.\nansible-core==2.15"},
            ["kubernetes", "ansible-core", PIN],
        ),
        (
            {"Dockerfile": f"FROM {ANSIBLE}\nRUN pip3 install jmespath==1 \\\n  'kubernetes~=12.0' a==1\n"},
            [PIN, "jmespath==1", "kubernetes", "a==1"],
        ),
    ],
)
def test_the_image_ends_up_with_pins_that_work(tmp_path, files, wanted):
    migrated(project(tmp_path, files))

    assert pins(tmp_path) == wanted
    if ".dockerignore" in files:
        assert "COPY requirements.txt" not in (tmp_path / "Dockerfile").read_text()


@pytest.mark.parametrize("files", [{}, {"requirements.txt": "molecule\n"}])
def test_the_pin_can_be_taken_back_and_put_in_again(tmp_path, files):
    kept, moved = (project(tmp_path / name, files) for name in ("kept", "moved"))
    migrated(kept)
    with_pin = snapshot(kept)
    migrated(moved, "--ansible-core current")

    migrated(kept, "--ansible-core current")
    assert snapshot(kept) == snapshot(moved)
    assert "Nothing pins ansible-core 2.18" in operator(kept, "migrate --check")

    migrated(kept, "--ansible-core 2.18")
    assert snapshot(kept) == with_pin


def test_a_pin_of_the_projects_own_is_never_removed(tmp_path):
    project(tmp_path, {"Dockerfile": INSTALLING, "requirements.txt": "ansible-core==2.18.3\n"})

    assert "remove it. requirements.txt:1" in migrated(tmp_path, "--ansible-core current")
    assert pins(tmp_path) == ["ansible-core==2.18.3"]


def test_a_project_of_0_x_loses_its_sidecar_and_keeps_its_lock(tmp_path):
    files = dict.fromkeys(("Dockerfile", MANAGER, ROLE)) | {
        "build/Dockerfile": f"FROM {ANSIBLE}:v0.15.2\n{COPIES}",
        "deploy/operator.yaml": OLD_DEPLOYMENT,
        "deploy/role.yaml": RULES.replace("ClusterRole", "Role"),
        "deploy/crds/cr.yaml": SAMPLE | {"spec": {"s3Bucket": "b"}},
        "roles/shop/tasks/main.yml": [{"debug": {"var": "s_3_bucket"}}],
    }

    output = migrated(project(tmp_path, files))

    [container] = pod(tmp_path / "deploy/operator.yaml")["containers"]
    assert container["name"] == "operator"
    assert container["args"] == ["--leader-elect", "--leader-election-id=shop"]
    assert {"get", "create", "update"} <= verbs(tmp_path / "deploy/role.yaml", "Role", "leases")
    assert pins(tmp_path) == [PIN]
    assert "from before ansible-core 2.18" in output
    assert "`snakeCaseParameters: legacy` in the watches file. roles/shop/tasks/main.yml:2" in output


def test_flags_are_checked_in_the_patches_that_are_in_use(tmp_path):
    def patch(name, *args):
        return {"spec": {"template": {"spec": {"containers": [{"name": name, "args": list(args)}]}}}}

    addition = {"op": "add", "path": "/spec/template/spec/containers/0/args/0", "value": "--v=1"}
    files = {
        "config/default/kustomization.yaml": "patchesStrategicMerge: [a.yaml, b.yaml, c.yaml]  # d.yaml",
        "config/default/a.yaml": patch("manager", "--leader-elect", "--config=x"),
        "config/default/b.yaml": patch("proxy", "--upstream=x"),
        "config/default/c.yaml": [addition],
        "config/default/d.yaml": patch("manager", "--unused"),
    }

    output = migrated(project(tmp_path, files))

    assert re.findall(r"config/default/(\S+ --\S+)", output) == ["a.yaml:8: --config=x", "c.yaml:3: --v=1"]
    assert "update" in verbs(tmp_path / ROLE, "ClusterRole", "leases")


def test_other_permissions_are_listed_and_never_granted(tmp_path):
    output = migrated(
        project(tmp_path, {ROLE: RULES.removesuffix('["*"]\n') + "[get, list, watch, update]\n"})
    )

    assert f"{ROLE}:5: patch on shops.example.com/status, in a ClusterRole" in output
    assert [rule["resources"] for rule in read_objects(tmp_path / ROLE)[0]["rules"][2:]] == [["events"]]


def test_a_role_is_enough_for_a_pod_that_watches_its_own_namespace(tmp_path):
    first = RULES.partition("rules:")[0] + "rules: []\n---\n"
    files = {MANAGER: OLD_DEPLOYMENT, ROLE: first + RULES.replace("ClusterRole", "Role")}

    assert "by hand" not in migrated(project(tmp_path, files))
    assert verbs(tmp_path / ROLE, "Role", "events") == {"create", "patch"}
    assert verbs(tmp_path / ROLE, "ClusterRole", "events") == set()


@pytest.mark.parametrize(("folder", "is_edited"), [("bundle/manifests", True), ("manifests/1.2.0", False)])
def test_a_service_version_is_edited_unless_it_is_of_a_release(tmp_path, folder, is_edited):
    [*_, deployment], [role] = (read_objects(project(tmp_path / "a") / path) for path in (MANAGER, ROLE))
    install = {
        "deployments": [{"name": "shop", "spec": deployment["spec"]}],
        "clusterPermissions": [{"serviceAccountName": "shop", "rules": role["rules"]}],
    }
    head = {"apiVersion": "v1alpha1", "kind": "ClusterServiceVersion", "metadata": {"name": "shop"}}
    path = f"{folder}/shop.clusterserviceversion.yaml"
    project(
        tmp_path / "b", {MANAGER: None, ROLE: None, path: head | {"spec": {"install": {"spec": install}}}}
    )

    output = migrated(tmp_path / "b")

    text = (tmp_path / "b" / path).read_text()
    assert ["384Mi" in text, "events" in text, "emptyDir" in text] == [is_edited] * 3
    assert "memory: 384Mi" in output


def test_a_pod_in_a_chart_is_pointed_out(tmp_path):
    template = "# The operator.\nkind: Deployment\n{{ if .Values.elect }}- --leader-elect{{ end }}\n"

    output = migrated(project(tmp_path, {MANAGER: None, "install/templates/operator.yaml": template}))

    assert re.search(r"below 384Mi.* install/templates/operator.yaml:2", output)


def test_an_edit_that_would_change_an_alias_too_is_left_to_the_user(tmp_path):
    sidecar = "      - name: proxy\n        resources: *both\n"
    text = DEPLOYMENT.replace("resources:", "resources: &both") + sidecar

    assert "This edit was not made" in migrated(project(tmp_path, {MANAGER: text}))
    assert "384Mi" not in (tmp_path / MANAGER).read_text()


def test_differences_are_reported_with_their_places(tmp_path):
    route = "apiVersion: route.openshift.io/v1\nkind: Route\n{% if port is number %}{% endif %}\n"
    files = {
        "roles/shop/templates/route.yml.j2": route,
        "roles/shop/tasks/main.yml": [
            {"uri": {"url": "http://localhost:8888/api"}},
            {"k8s": {"server_side_apply": {"field_manager": "shop"}}},
        ],
        "requirements.yml": {"collections": [{"name": "kubernetes.core", "version": "2.4.0"}]},
        "Dockerfile": f"FROM {ANSIBLE}\nCOPY . .\nRUN ansible-galaxy install -r requirements.yml",
        "config/samples/a.yaml": SAMPLE | {"spec": {"a": "{{ b }}"}},
        "config/prometheus/rules.yaml": "- expr: go_goroutines > 9\n",
    }
    places = [
        "roles/shop/templates/route.yml.j2:2: Route (route.openshift.io/v1)",
        "roles/shop/templates/route.yml.j2:3: port",
        "roles/shop/tasks/main.yml:2: http://localhost:8888",
        "roles/shop/tasks/main.yml:4: server_side_apply",
        "requirements.yml:2: kubernetes.core 2.4.0",
        "config/samples/a.yaml:6: {{ b }}",
        "config/prometheus/rules.yaml:1: go_goroutines",
    ]

    output = migrated(project(tmp_path, files))
    assert [place for place in places if place not in output] == []

    names = {"group": "route.openshift.io", "names": {"kind": "Route", "plural": "routes"}}
    spec = {"properties": {"spec": {"properties": {"port": {"default": 80}}}}}
    versions = {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": spec}}]}
    write_files(tmp_path, {"tests/crds/route.yaml": CRD | {"spec": CRD["spec"] | names}})
    write_files(tmp_path, {"config/crd/bases/shops.yaml": CRD | {"spec": CRD["spec"] | versions}})
    assert "route.yml.j2" not in operator(tmp_path, "migrate --check")


def test_a_task_file_that_could_not_be_checked_is_named(tmp_path):
    output = migrated(project(tmp_path, {"roles/shop/tasks/main.yml": "- debug:\n\tmsg: a\n"}))

    assert re.search(r"was not checked.* roles/shop/tasks/main.yml:2", output)


def test_a_long_list_is_cut_short_unless_all_is_wanted(tmp_path):
    tasks = [{"debug": {}, "when": f"names{number // 2} | length"} for number in range(20)]
    project(tmp_path, {"roles/shop/tasks/main.yml": tasks})

    short, whole = (operator(tmp_path, f"migrate {option}") for option in ("", "--all"))

    assert (short.count("| length (and 1 more place)"), "and 10 more" in short) == (5, True)
    assert whole.count("| length") == 20


def test_every_watches_file_counts(tmp_path):
    files = {"watches-chart.yaml": CHART["watches.yaml"], "watches-role.yaml": FILES["watches.yaml"]}

    migrated(project(tmp_path, CHART | files | {"watches.yaml": None}))

    assert Project(tmp_path).image().last("FROM").value == BASE_IMAGE


def test_a_role_that_only_the_image_has_does_not_stop_the_edits(tmp_path):
    output = migrated(project(tmp_path, {"watches.yaml": [ENTRY | {"role": "acme.shops.shop"}]}))

    assert re.search(r"content was not checked.* watches.yaml:4: role", output)
    assert pins(tmp_path) == [PIN]


@pytest.mark.parametrize("ending", [b"\r\n", b""])
def test_files_keep_their_mark_and_line_ends(tmp_path, ending):
    def saved(data):
        return codecs.BOM_UTF8 + data.removesuffix(b"\n").replace(b"\n", b"\r\n") + ending

    plain, windows = project(tmp_path / "plain"), project(tmp_path / "windows")
    paths = [path for path, data in snapshot(windows).items() if data]
    write_files(windows, {path: saved((windows / path).read_bytes()) for path in paths})

    assert migrated(windows) == migrated(plain)
    for path in paths:
        assert (windows / path).read_bytes() == saved((plain / path).read_bytes())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({ROLE: RULES + "\t- broken"}, f"{ROLE}:13"),
        ({MANAGER: DEPLOYMENT + "  - broken"}, f"{MANAGER}:22"),
        ({"Makefile": b"# caf\xe9\n"}, "Makefile is not UTF-8"),
        ({"watches.yaml": None}, "has no watches.yaml"),
    ],
)
def test_nothing_is_written_if_a_file_cannot_be_read(tmp_path, files, message):
    assert message in refusal(project(tmp_path, files), "migrate")


def test_nothing_stays_written_if_a_file_cannot_be_saved(tmp_path, monkeypatch):
    def write_bytes(path, data, real=Path.write_bytes):
        if path.name == "Makefile":
            raise PermissionError(13, "Permission denied")
        real(path, data)

    project(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", write_bytes)

    assert "Makefile: Permission denied" in refusal(tmp_path, "migrate")


@pytest.mark.parametrize("backend", ["ansible", "helm"])
def test_a_project_that_watchkeeper_scaffolded_needs_nothing(tmp_path, backend):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
    options = f"--plugins={backend} --group=cache --version=v1 --kind=App"
    for folder in (new(tmp_path / "a", backend=backend), init(tmp_path / "b", options)):
        assert operator(folder, "migrate --check").endswith("Nothing to edit.\n")
