"""Replaces a lookup that the server has loaded already."""

from ansible.plugins.lookup import LookupBase

DOCUMENTATION = """
name: fileglob
options:
  word: {default: own fileglob}
"""


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        self.set_options(direct=kwargs)
        return [self.get_option("word")]
