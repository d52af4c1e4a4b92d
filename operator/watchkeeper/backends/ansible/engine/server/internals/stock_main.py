"""ansible-playbook as the stock engine starts it, with the patches that its server has checked."""

from ansible.cli import playbook  # First, since it sets Ansible up.

from .registry import PATCHES


def main(patches: str, *arguments: str) -> None:
    for name in patches.split():
        PATCHES[name].apply()
    playbook.main(["ansible-playbook", *arguments])
