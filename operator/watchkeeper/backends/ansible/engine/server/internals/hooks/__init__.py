"""Patches that both engines have. They add what Ansible lacks."""
