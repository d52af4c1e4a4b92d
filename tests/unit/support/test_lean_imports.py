"""What the process of `operator run` loads. Each module costs every pod memory for as long as it runs."""

import json
import os
import subprocess
import sys

from watchkeeper.support.certificates import create_authority

UNUSED = {
    "ansible",
    "jinja2",
    "jsonschema",
    "kubernetes",
    "pygments",
    "pytest",
    "requests",
    "rich",
    "watchfiles",
}
PROGRAM = """
import gc, json, ssl, sys
from watchkeeper.cli.main import main

try:
    main(["run", "--watches-file=missing.yaml"])
except SystemExit:
    import watchkeeper.backends.ansible.provider

modules = sorted(sys.modules)
contexts = [each for each in gc.get_objects() if isinstance(each, ssl.SSLContext)]
before = [context.cert_store_stats()["x509_ca"] for context in contexts]
for context in contexts:
    context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost")
after = [context.cert_store_stats()["x509_ca"] for context in (*contexts, ssl.create_default_context())]
import rich
print(json.dumps([modules, before, after]))
"""


def test_an_ansible_operator_loads_only_what_it_uses_and_leaves_the_rest_usable(tmp_path):
    (trusted := tmp_path / "ca.pem").write_bytes(create_authority("test").certificate)
    env = os.environ | {"SSL_CERT_FILE": str(trusted)}
    ended = subprocess.run(
        [sys.executable, "-Pc", PROGRAM], cwd=tmp_path, env=env, capture_output=True, check=True
    )
    modules, authorities_before, authorities_after = json.loads(ended.stdout)
    assert "watchkeeper.manager.builder" in modules
    assert UNUSED.intersection(modules) == set()
    assert [name for name in modules if name.startswith(("watchkeeper.tools", "watchkeeper.api"))] == []
    assert set(authorities_before) == {0}
    assert set(authorities_after) == {1}
