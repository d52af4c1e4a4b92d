"""What a new interpreter sees, with Ansible imported and without."""

import json
import subprocess
import sys

from watchkeeper.backends.ansible.variables import is_reserved

LIST_VARIABLES = """
import json
from ansible import constants
from ansible.plugins import loader

loader.init_plugin_loader()
for plugins in (loader.become_loader, loader.connection_loader, loader.shell_loader, loader.lookup_loader):
    list(plugins.all(class_only=True))
loader.connection_loader.get("kubernetes.core.kubectl", class_only=True)
loader.lookup_loader.get("kubernetes.core.k8s", class_only=True)
settings = [constants.config.get_configuration_definitions(ignore_private=True)]
settings += [options for plugins in constants.config._plugins.values() for options in plugins.values()]
names = {var["name"] for options in settings for each in options.values() for var in each.get("vars", ())}
names |= {name for aliases in constants.MAGIC_VARIABLE_MAPPING.values() for name in aliases}
print(json.dumps(sorted(filter(str.isidentifier, names))))
"""


def test_every_variable_that_ansible_declares_is_reserved():
    listed = subprocess.run(
        [sys.executable, "-Pc", LIST_VARIABLES], capture_output=True, input=b"", check=True
    )
    names = json.loads(listed.stdout)
    assert {"ansible_python_interpreter", "ansible_ssh_args", "ansible_kubectl_pod"} <= set(names)
    assert [name for name in names if not is_reserved(name)] == []


def test_the_operator_process_does_not_import_ansible():
    program = (
        "import sys, watchkeeper.backends.ansible.provider, watchkeeper.backends.ansible.authoring.syntax;"
        "sys.exit([name for name in sys.modules if name.startswith('ansible')] or 0)"
    )
    subprocess.run([sys.executable, "-Pc", program], check=True)
