"""ansible-playbook as the stock engine starts it."""

from ansible.cli import playbook  # First, since it sets Ansible up.

from .. import findings


def main(arguments: list[str], *, planning: bool) -> None:
    try:
        from . import completeness, old_k8s_template, template_lines

        for part in (completeness, template_lines, old_k8s_template):
            part.install()
    except (ImportError, AttributeError):  # This engine also serves releases that we don't know.
        findings.note_omission("this release of ansible-core does not show whether a run is whole")
    if planning:
        from . import plan

        plan.install()
    playbook.main(["ansible-playbook", *arguments])
