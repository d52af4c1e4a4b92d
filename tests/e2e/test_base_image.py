"""The base image, as projects build on it."""

import json
import re

import pytest
from packaging.utils import canonicalize_name

from e2e.toolbox import FROM_SYSTEM
from helpers import REPOSITORY, Kind, write_files, write_project
from watchkeeper.backends.ansible.authoring.requirements import IN_BASE_IMAGE
from watchkeeper.project.project import Project
from watchkeeper.support import programs
from watchkeeper.testing import eventually
from watchkeeper.tools.shipping.images import BASE_IMAGE

PATIENCE = 180


def test_an_operator_sdk_project_builds_once_its_from_line_is_changed(toolbox, tmp_path):
    files = {
        "Dockerfile": f"""
            FROM {BASE_IMAGE}
            COPY requirements.yml ${{HOME}}/requirements.yml
            RUN ansible-galaxy collection install --offline -r ${{HOME}}/requirements.yml \\
             && chmod -R ug+rwx ${{HOME}}/.ansible
            COPY roles/ ${{HOME}}/roles/
            ENV HOME=/opt/helm
            COPY watches.yaml ${{HOME}}/watches.yaml
            COPY helm-charts ${{HOME}}/helm-charts
            WORKDIR ${{HOME}}
            RUN /usr/local/bin/helm-operator validate && pip --version
        """,
        "requirements.yml": {
            "collections": ["kubernetes.core", {"name": "operator_sdk.util", "version": "0.5.0"}]
        },
        "roles/old/tasks/main.yml": [{"community.kubernetes.k8s_info": {"kind": "Pod"}}],
        "helm-charts/old/Chart.yaml": {"apiVersion": "v2", "name": "old", "version": "1.0.0"},
    }
    watches = [Kind().watch(role="/opt/ansible/roles/old"), Kind().watch(chart="/opt/helm/helm-charts/old")]
    toolbox.build(write_project(tmp_path, watches, files), "watchkeeper-e2e-migrated:1")


def test_a_project_installs_packages_and_an_older_ansible_core_as_upstreams_do(toolbox, tmp_path):
    collections = " ".join(f"-e {name}" for name in IN_BASE_IMAGE)
    files = {
        "Dockerfile": f"""
            FROM {BASE_IMAGE}
            RUN pip3 freeze --all --exclude watchkeeper | sed 's/^/has /'
            USER root
            RUN python3 -m ensurepip && python3 -m pip install jmespath \\
             && pip3 install 'ansible-core>=2.18,<2.19' inflection==0.5.1
            USER ${{USER_UID}}
            RUN pip3 install inflection==0.5.0 && pip3 check
            COPY play.yml ${{HOME}}/
            USER 1000680000:0
            RUN /tini -- ansible-playbook play.yml && touch ${{HOME}}/.ansible/tmp/file \\
             && test $(ansible-galaxy collection list | grep -c {collections}) = {len(IN_BASE_IMAGE)}
        """,
        "play.yml": """
            - hosts: localhost
              vars: {ansible_python_interpreter: /usr/local/bin/python3}
              tasks:
                - command: /usr/local/bin/python3 -c "import inflection; print(inflection.__version__)"
                  register: found
                - assert: {that: [found.stdout == "0.5.0", ansible_version.minor == 18]}
                - assert: {that: "[{'a': 1}] | community.general.json_query('[0].a') == 1"}
        """,
    }
    fresh = "--image-build-args=--no-cache"  # Or the steps would print nothing.
    toolbox.build(write_files(tmp_path, {"Dockerfile": f"FROM {BASE_IMAGE}"}), "watchkeeper-e2e-bare:1")
    output = toolbox.build(write_files(tmp_path, files), "watchkeeper-e2e-extended:1", fresh)

    assert "dependency resolver" not in output
    frozen = re.findall(r"\bhas ([\w.-]+)(==\S+)", output)
    installed = {canonicalize_name(name) + version for name, version in frozen}
    assert len(installed) > 50
    assert installed <= set((REPOSITORY / "build/pypi-pins.txt").read_text().split())


def test_a_python_scaffold_installs_its_requirements(toolbox, tmp_path):
    toolbox.operator("new", "app", "--api-version=v1", "--kind=Secret", cwd=tmp_path)
    for path, line in (
        ("requirements.txt", "inflection==0.5.1\njmespath==1.0.1"),  # The base has another jmespath.
        ("controllers/secret.py", "import inflection, jmespath\nassert jmespath.__version__ == '1.0.1'"),
        ("build/Dockerfile", "RUN pip check && ! command -v helm\nUSER 1000680000\nRUN operator validate"),
    ):
        with (tmp_path / "app" / path).open("a") as file:
            print(line, file=file)
    toolbox.build(tmp_path / "app", "watchkeeper-e2e-requirements:1")


def test_a_chart_scaffold_is_valid_on_the_slim_base_and_a_role_is_told_the_fix(toolbox, tmp_path):
    toolbox.operator("new", "app", "--type=helm", "--kind=Web", cwd=tmp_path)
    with (tmp_path / "app/build/Dockerfile").open("a") as file:
        print("RUN operator validate --strict && helm version && ! command -v ansible", file=file)
    toolbox.build(tmp_path / "app", "watchkeeper-e2e-chart:1")

    steps = "COPY . .\nRUN ansible-galaxy collection list || operator run"
    files = {"Dockerfile": f"FROM watchkeeper-e2e-chart:1\n{steps}", "roles/db/tasks/main.yml": "[]"}
    project = write_project(tmp_path / "role", [Kind().watch(role="db")], files)
    output = toolbox.build(project, "watchkeeper-e2e-refused:1", succeeds=False)
    assert output.count("take -helm out of its name in the Dockerfile") == 2


def test_the_base_needs_only_glibc_and_sh_and_fits_into_red_hats_folders(toolbox, tmp_path):
    store, site = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/usr/lib64/python3.12/site-packages"
    bare = f"""{FROM_SYSTEM}
        RUN mkdir -p /bare/bin /bare{site} /bare$(dirname {store}) && cp /bin/sh /bare/bin \\
         && cp --parents $(ldd /bin/sh | grep -o '/[^ ]*') /bare \\
         && cp --parents /lib/*/libm.so.6 /lib/*/libdl.so.2 /lib/*/libpthread.so.0 /lib/*/librt.so.1 \\
              /lib/*/libutil.so.1 /lib/*/libresolv.so.2 /bare \\
         && echo "# Red Hat's" > /bare{store} \\
         && echo > /bare{site}/of_the_system.py && echo 'raise SystemExit(1)' > /bare{site}/jmespath.py
        FROM scratch
        COPY --from=0 /bare /
    """
    system, base = "localhost/watchkeeper-e2e-system:1", f"localhost/e2e/{BASE_IMAGE}-python-ubi"
    toolbox.build(write_files(tmp_path / "system", {"Dockerfile": bare}), system)
    toolbox.build(tmp_path, base, "--base", f"--image-build-args=--build-arg=SYSTEM_IMAGE={system}")
    files = {
        "Dockerfile": f"""
            FROM {base}
            COPY . .
            RUN /tini -- operator validate && curl -so copy.py file:///opt/ansible/noop.py \\
             && tar czf copy.tgz copy.py && pip3 check && /usr/local/bin/python3 noop.py
        """,
        "noop.py": f"""
            import jmespath, locale, of_the_system, os, sqlite3, ssl
            assert locale.setlocale(locale.LC_ALL, "") == "C.UTF-8"
            assert os.path.realpath(ssl.get_default_verify_paths().openssl_cafile) == "{store}"
            assert "/libssl.so" not in open("/proc/self/maps").read()  # That name is left to the system's.
            def run(resource, client): ...
        """,
    }
    project = write_project(tmp_path / "project", [Kind().watch(handler="noop:run")], files)
    toolbox.build(project, "watchkeeper-e2e-on-bare:1")


@pytest.mark.parametrize(("suffix", "limit"), [("", 450e6), ("-helm", 250e6), ("-python", 200e6)])
def test_the_base_image_is_small_and_has_certificates(toolbox, tmp_path, suffix, limit):
    base = BASE_IMAGE + suffix
    # A build may have certificates mounted over the image's own, which a copy sees past.
    check = f"""
        FROM {base} AS base
        FROM base
        COPY --from=base /etc/ssl/certs/ca-certificates.crt /tmp/own.crt
        RUN test $(grep -c BEGIN /tmp/own.crt) -gt 100
    """
    toolbox.build(write_files(tmp_path, {"Dockerfile": check}), "watchkeeper-e2e-bare:1")
    if toolbox.builder == "buildah":
        manifest = json.loads(toolbox.run("buildah", "inspect", "--type=image", base))["Manifest"]
        size = sum(layer["size"] for layer in json.loads(manifest)["layers"])
    else:
        size = int(toolbox.run(toolbox.builder, "image", "inspect", "--format={{.Size}}", base))
    assert 100e6 < size < limit


@pytest.mark.usefixtures("own_node")
def test_plain_kubectl_runs_the_repositorys_examples_as_openshift_would(toolbox, node, session_cluster):
    def kubectl(*arguments):
        return toolbox.run(programs.find("kubectl"), *arguments, cwd=REPOSITORY)

    image = f"{node.registry}/examples:1"
    toolbox.build(REPOSITORY, image)
    toolbox.push(image)
    kubectl("apply", *(f"--filename={path}" for path in REPOSITORY.glob("deploy/crds/*_crd.yaml")))
    kubectl("apply", "--filename=deploy")
    [deployment] = session_cluster.list("Deployment")
    name = f"deployment/{deployment['metadata']['name']}"
    context = {"runAsUser": 1000680000, "runAsGroup": 0, "readOnlyRootFilesystem": True}
    pod = {"spec": {"containers": [{"name": "manager", "image": image, "securityContext": context}]}}
    kubectl("patch", name, f"--patch={json.dumps({'spec': {'template': pod}})}")
    kubectl("rollout", "status", name, f"--timeout={PATIENCE}s")
    try:
        samples = Project(REPOSITORY).samples()
        eventually(lambda: [session_cluster.apply(each) for each in samples])  # Until the webhooks answer.
        for sample in samples:
            session_cluster.wait_ready(sample, timeout=PATIENCE)
        assert session_cluster.list("apps.example.com/v1alpha1/Myapp")  # Through the conversion webhook.
    finally:
        print(kubectl("logs", name, "--tail=60"))
        toolbox.operator("undeploy", "--force", cwd=REPOSITORY)
