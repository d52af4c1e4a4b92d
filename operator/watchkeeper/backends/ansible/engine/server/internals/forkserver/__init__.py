"""The fast engine: runs are forks of a server that has Ansible loaded."""
