"""Asks for the next run. The operator reads `period` from the task's result."""

import re

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: requeue_after
short_description: Ask for the next run after some time
description: The run goes on to its end. If it is a finalizer's, the finalizer stays.
options:
  time: {description: A duration such as 30s or 1h30m., required: true}
"""

DURATION = re.compile(r"0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+")


def main():
    module = AnsibleModule(argument_spec={"time": {"required": True}}, supports_check_mode=True)
    period = module.params["time"]
    if not DURATION.fullmatch(period):
        module.fail_json(msg=f"invalid time input {period!r}; give a number and a unit, such as 30s or 1h30m")
    module.exit_json(period=period)


if __name__ == "__main__":
    main()
