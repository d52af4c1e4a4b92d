"""Runs Ansible roles and playbooks."""
