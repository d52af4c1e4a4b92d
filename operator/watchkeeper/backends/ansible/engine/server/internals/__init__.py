"""The only package that imports Ansible, and so the home of every use of its private interfaces."""
