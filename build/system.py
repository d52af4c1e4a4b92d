"""Fit the base image's files into its system, which may lack even mkdir. This script then removes itself.

The user, the folders and the links are where projects written for operator-sdk's images expect them.
"""

import os
import sys
import sysconfig
from pathlib import Path

HOME = Path("/opt/ansible")
PYTHON = f"python{sysconfig.get_python_version()}"
LINKED = ("operator", "ansible-operator", "helm-operator", "ansible-galaxy", "python3", "pip", "pip3")


def add_user() -> None:
    with Path("/etc/passwd").open("a") as users:
        users.write(f"ansible:x:1001:0:operator:{HOME}:/usr/sbin/nologin\n")
    # OpenShift runs a container as any UID, in the group 0.
    for folder in (HOME, HOME / ".ansible", HOME / ".ansible/tmp"):
        folder.mkdir(exist_ok=True)
        os.chown(folder, 1001, 0)
        folder.chmod(0o775)
    Path("/tmp").mkdir(exist_ok=True)
    Path("/tmp").chmod(0o1777)


def add_links() -> None:
    links = {f"/usr/local/bin/{name}": f"{sys.prefix}/bin/{name}" for name in LINKED}
    for link, target in (links | {"/tini": "/usr/local/bin/tini", "/opt/helm": HOME.name}).items():
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target)


def configure_ansible() -> None:
    Path("/etc/ansible").mkdir(exist_ok=True)
    Path("/etc/ansible/hosts").write_text("localhost ansible_connection=local\n")
    Path("/etc/ansible/ansible.cfg").write_text(f"[defaults]\nroles_path = {HOME}/roles\n")


def share_system_packages() -> None:
    """Put the system's packages for this version of Python after ours. Python skips a missing folder."""
    libraries = ("/usr/local/lib64", "/usr/local/lib", "/usr/lib64", "/usr/lib")
    folders = [f"{library}/{PYTHON}/site-packages" for library in libraries]
    if Path("/usr/bin/python3").resolve().name == PYTHON:  # Debian's folder has no version in its name.
        folders += [f"/usr/local/lib/{PYTHON}/dist-packages", "/usr/lib/python3/dist-packages"]
    Path(sysconfig.get_path("purelib"), "system.pth").write_text("\n".join(folders) + "\n")


if __name__ == "__main__":
    add_user()
    add_links()
    configure_ansible()
    share_system_packages()
    Path(__file__).unlink()
