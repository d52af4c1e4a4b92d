"""Named like one of Ansible's own files, with a filter that replaces one of Jinja's."""


class FilterModule:
    def filters(self):
        return {"shout": str.upper, "min": lambda _values: "own min"}
