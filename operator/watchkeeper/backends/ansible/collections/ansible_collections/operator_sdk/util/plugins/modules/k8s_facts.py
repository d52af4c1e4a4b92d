"""What k8s_info was before Ansible 2.9. A packed module cannot import another, so this is no mere alias."""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.operator_sdk.util.plugins.module_utils import cluster
from kubernetes.dynamic.exceptions import DynamicApiError

DOCUMENTATION = """
module: k8s_facts
short_description: The forerunner of kubernetes.core.k8s_info
description: Returns the matching objects as `resources`, which is empty if there is no such object or kind.
options:
  api_version: {description: The API version., default: v1, aliases: [api, version]}
  kind: {description: The kind., required: true}
  name: {description: The name of one object.}
  namespace: {description: The namespace.}
  label_selectors: {description: Label selectors that must all match., type: list, elements: str}
  field_selectors: {description: Field selectors that must all match., type: list, elements: str}
extends_documentation_fragment: kubernetes.core.k8s_auth_options
"""

SELECTORS = {"type": "list", "elements": "str", "default": []}
ARGUMENTS = {
    "api_version": {"default": "v1", "aliases": ["api", "version"]},
    "kind": {"required": True},
    "name": {},
    "namespace": {},
    "label_selectors": SELECTORS,
    "field_selectors": SELECTORS,
}


def find(module):
    params = module.params
    resource = cluster.find_resource(cluster.connect(module), params["kind"], params["api_version"])
    if resource is None:
        return []
    try:
        found = resource.get(
            name=params["name"],
            namespace=params["namespace"],
            label_selector=",".join(params["label_selectors"]),
            field_selector=",".join(params["field_selectors"]),
        ).to_dict()
    except DynamicApiError as error:
        if error.status == 404:
            return []
        module.fail_json(msg=f"Failed to read {params['kind']}: {error.summary()}")
    return [found] if params["name"] else found["items"]


def main():
    module = AnsibleModule(argument_spec=cluster.with_auth(ARGUMENTS), supports_check_mode=True)
    module.exit_json(changed=False, resources=find(module))


if __name__ == "__main__":
    main()
