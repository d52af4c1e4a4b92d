"""What a running operator gives: variables, metrics, marks on objects, JSON, and the ports that it opens."""

import functools
import re

import pytest

from helpers import Kind, write_project
from promises import content
from promises.survey import survey
from promises.versions import TODAY, broken
from webhook_helpers import Server

pytestmark = pytest.mark.timeout(600)

# For each topic, a fact that the release must show, so that an empty survey can't pass.
KNOWN = {
    "variables": "nested_map.inner_key[] may be '{{ 6 * 7 }}'",
    "metrics": "watchkeeper_runs_started_total has the labels ['cause', 'controller']",
    "marks": "role-far.annotations.operator-sdk/primary-resource is text",
    "webhooks": "a mutation.warnings[] is text",
    "logs": "every record has ts",
    "explain": "explain probe.reads[].name is text",
    "plan": "plan.changes[].pruned may be True",
}
# Each edit breaks the fact of its topic above.
EDITS = (
    ("backends/ansible/variables.py", "snake_case_keys(spec, watch.snake_case)", "dict(spec)"),
    ("controller/metrics.py", '("controller", "cause")', '("controller", "why")'),
    ("proxy/ownership.py", '"operator-sdk/primary-resource"', '"operator-sdk/owner"'),
    ("webhooks/playbooks.py", '"admission_warnings"', '"admission_notes"'),
    ("support/logs.py", '"ts"', '"time"'),
    ("cli/explain.py", "echo_json(found)", "echo_json(found | {'reads': len(found['reads'])})"),
    ("devtools/plan/report.py", 'if key != "ref"', 'if key not in ("ref", "pruned")'),
    ("backends/ansible/backend.py", '"ANSIBLE_DEBUG_LOGS"', '"ANSIBLE_LOGS"'),
    ("cli/_runtime_settings.py", "(8081, 8080)", "(8081, 8082)"),
)
STOP_AT_ONCE = "import os, signal\ndef reconcile(resource, client): os.kill(os.getpid(), signal.SIGTERM)\n"


@pytest.fixture(scope="module")
def surveyed(sandbox, session_cluster, tmp_path_factory):
    @functools.cache
    def surveyed(version):
        with session_cluster.isolated("survey") as cluster:
            return survey(version, sandbox, cluster, tmp_path_factory.mktemp("survey"))

    return surveyed


@pytest.fixture(scope="module")
def altered(first_release, tmp_path_factory):
    return first_release.altered(tmp_path_factory.mktemp("altered"), *EDITS)


@pytest.fixture(scope="module")
def addresses(sandbox, module_cluster, tmp_path_factory):
    """Return where a script listens when no flag says. Its first run stops it."""
    folder, kind = tmp_path_factory.mktemp("addresses"), Kind()
    watches = [kind.watch(handler="stop:reconcile", webhooks=[content.MUTATING])]
    sandbox.install_project(
        write_project(folder, watches, content.files() | {"stop.py": STOP_AT_ONCE}, [kind])
    )
    Server().write_certificate(folder / "k8s-webhook-server/serving-certs")
    module_cluster.create(kind.new())
    env = {"KUBECONFIG": str(sandbox.kubeconfig), "TMPDIR": str(folder)}
    return lambda version, script: version.probe(
        "addresses.py", version.metadata["scripts"][script], "run", cwd=folder, env=env
    )


def documented_lookups(release, surveyed):
    """Return the variables of the environment that a release both asks for and names in its manual."""
    manual = "".join(page.read_text() for page in release.root.glob("docs/**/*.md"))
    # The manual writes the variables of one kind as PREFIX_<KIND>_<GROUP> or PREFIX_KIND_GROUP.
    prefixes = tuple(re.findall(r"`([A-Z_]+_)<?KIND>?_", manual))
    words = set(re.findall(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b", manual))
    return {name for name in surveyed(release)["lookups"] if name in words or name.startswith(prefixes)}


@pytest.mark.parametrize("topic", KNOWN)
def test_what_the_release_gave_is_still_given(release, surveyed, topic):
    assert KNOWN[topic] in surveyed(release)[topic]
    assert broken(surveyed(release)[topic], surveyed(TODAY)[topic]) == []


def test_the_variables_of_the_environment_are_still_read(release, surveyed):
    assert broken(documented_lookups(release, surveyed), surveyed(TODAY)["lookups"]) == []


@pytest.mark.parametrize("script", ["operator", "ansible-operator", "helm-operator"])
def test_each_script_listens_on_the_same_ports(release, addresses, script):
    promised = addresses(release, script)

    assert len(promised) == 3  # Probes, metrics and webhooks.
    assert addresses(TODAY, script) == promised


@pytest.mark.parametrize("topic", KNOWN)
def test_a_change_is_noticed(first_release, altered, surveyed, topic):
    assert KNOWN[topic] in broken(surveyed(first_release)[topic], surveyed(altered)[topic])


def test_a_variable_that_is_no_longer_read_is_noticed(first_release, altered, surveyed):
    promised = documented_lookups(first_release, surveyed)

    assert broken(promised, surveyed(altered)["lookups"]) == ["ANSIBLE_DEBUG_LOGS"]


def test_a_changed_port_is_noticed(first_release, altered, addresses):
    lost = broken(addresses(first_release, "helm-operator"), addresses(altered, "helm-operator"))

    assert lost == ["listens on all addresses:8080"]
