"""Throw-away projects and kinds for our own tests."""

import secrets
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from watchkeeper.kube.objects import GVK

REPOSITORY = Path(__file__).parent.parent
FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def unique_group():
    return f"g{secrets.token_hex(4)}.example.com"


@dataclass(frozen=True)
class Kind:
    """A custom kind, in an API group of its own unless one is given."""

    kind: str = "Widget"
    group: str = field(default_factory=unique_group)
    version: str = "v1"
    namespaced: bool = True

    @property
    def gvk(self):
        return GVK(self.group, self.version, self.kind)

    @property
    def api_version(self):
        return self.gvk.api_version

    @property
    def plural(self):
        return f"{self.kind.lower()}s"

    def crd(self, schema=FREE_FORM, status_subresource=True):
        version = {
            "name": self.version,
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": schema},
        }
        if status_subresource:
            version["subresources"] = {"status": {}}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{self.plural}.{self.group}"},
            "spec": {
                "group": self.group,
                "names": {"kind": self.kind, "plural": self.plural},
                "scope": "Namespaced" if self.namespaced else "Cluster",
                "versions": [version],
            },
        }

    def watch(self, **keys):
        """An entry of watches.yaml."""
        return {"group": self.group, "version": self.version, "kind": self.kind, **keys}

    def new(self, name="sample", spec=None, **metadata):
        """A resource of this kind."""
        head = {"apiVersion": self.api_version, "kind": self.kind}
        return head | {"metadata": {"name": name, **metadata}, "spec": spec or {}}


def config_map(name, data=None, **metadata):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, **metadata},
        "data": data or {},
    }


def write_files(folder, files):
    """Write {relative path: content}. Text is dedented, bytes are kept, and anything else becomes YAML."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        elif not isinstance(content, bytes):
            content = yaml.safe_dump(content, sort_keys=False).encode()
        path.write_bytes(content)
    return Path(folder)


def write_project(folder, watches, files=None, kinds=()):
    """Write watches.yaml, `files`, and a free-form CRD for each of `kinds`."""
    crds = {f"deploy/crds/{kind.group}_{kind.plural}_crd.yaml": kind.crd() for kind in kinds}
    return write_files(folder, {"watches.yaml": watches, **crds, **(files or {})})
