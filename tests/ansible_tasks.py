"""Tasks for the Ansible tests' `stage.resource`."""

COPY = """
    - k8s:
        definition:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: copy, namespace: HOME}
          data: %s
"""
NOTHING = "- debug: {msg: nothing}"
