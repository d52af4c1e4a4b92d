#!/usr/bin/python
import os
import sys

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.own_helper import CALLS

if __name__ == "__main__":
    module = AnsibleModule({"act": {}, "password": {"no_log": True}})
    act = module.params["act"]
    if act == "crash":
        raise ValueError("broken")
    if act == "print":
        print("not JSON")
        sys.exit(4)
    if act == "report":
        CALLS.append(1)
        os.environ["PROBED"] = os.environ.get("PROBED", "") + "x"
        module.warn("take care")
        module.exit_json(
            calls=len(CALLS),
            probed=os.environ["PROBED"],
            said=f"it is {module.params['password']}",
            folder=os.path.realpath("."),
            has_temp=os.access(module.tmpdir, os.W_OK),
        )
