"""Changes a metric of the role's own, which the operator serves at /metrics."""

import json
import os
import urllib.error
import urllib.request

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: osdk_metric
short_description: Change a metric on the operator's /metrics
description: The metric is created on first use. Give one of counter, gauge, histogram and summary.
options:
  name: {description: The metric's name., required: true}
  description: {description: Its help text., required: true}
  counter: {description: increment or add., type: dict}
  gauge: {description: "increment, decrement, add, subtract, set or set_to_current_time.", type: dict}
  histogram: {description: observe., type: dict}
  summary: {description: observe., type: dict}
  address: {description: Where to post it. By default the operator that runs the task.}
"""

UPSTREAM_ADDRESS = "http://localhost:5050/metrics"
FLAG, NUMBER = {"type": "bool"}, {"type": "float"}
CHANGES = {
    "counter": {"increment": FLAG, "add": NUMBER},
    "gauge": dict.fromkeys(("increment", "decrement", "set_to_current_time"), FLAG)
    | dict.fromkeys(("add", "subtract", "set"), NUMBER),
    "histogram": {"observe": NUMBER},
    "summary": {"observe": NUMBER},
}
ARGUMENTS = {
    "name": {"required": True},
    "description": {"required": True},
    "address": {"default": UPSTREAM_ADDRESS},
    **{type_: {"type": "dict", "options": options} for type_, options in CHANGES.items()},
}


def main():
    module = AnsibleModule(argument_spec=ARGUMENTS)
    address = module.params["address"]
    if address == UPSTREAM_ADDRESS:  # Another operator on this machine may have that port.
        address = os.environ.get("WATCHKEEPER_USER_METRICS_URL", address)
    order = {key: module.params[key] for key in ("name", "description", *CHANGES)}
    request = urllib.request.Request(
        address, json.dumps(order).encode(), {"Content-Type": "application/json"}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(request, timeout=30).close()
    except urllib.error.HTTPError as refusal:
        module.fail_json(msg=refusal.read().decode(errors="replace").strip(), status_code=refusal.code)
    except OSError as error:
        module.fail_json(msg=f"Cannot reach {address} ({error}); this module needs a running operator")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
