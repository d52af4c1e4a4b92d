"""The only package that imports Ansible. registry.yml lists all that it changes there."""
