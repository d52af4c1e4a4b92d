import os

from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        os.environ["WANDERED"] = "yes"
        variables["meddled"] = "by a lookup"
        return ["wandered"]
