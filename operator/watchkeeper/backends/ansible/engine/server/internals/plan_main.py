"""ansible-playbook as the stock engine starts it for a plan."""

from ansible.cli import playbook  # First, since it sets Ansible up.


def main(arguments: list[str]) -> None:
    from . import plan

    plan.install()
    playbook.main(["ansible-playbook", *arguments])
