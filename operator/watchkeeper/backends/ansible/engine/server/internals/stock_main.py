"""ansible-playbook as the stock engine starts it."""

from ansible.cli import playbook  # First, since it sets Ansible up.

from .. import omissions


def main(arguments: list[str], *, planning: bool) -> None:
    try:
        from . import completeness

        completeness.install()
    except (ImportError, AttributeError):  # This engine also serves releases that we don't know.
        omissions.note("this release of ansible-core does not show whether a run is whole")
    if planning:
        from . import plan

        plan.install()
    playbook.main(["ansible-playbook", *arguments])
