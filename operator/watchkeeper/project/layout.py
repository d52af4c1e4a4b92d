"""Where things are in a project: under deploy/ (`operator new`) or under config/ (`operator init`)."""

from dataclasses import dataclass

WATCHES = "watches.yaml"
PROJECT_FILE = "PROJECT"

# Where to look, in order. A project that was not scaffolded may follow neither layout, or mix the two.
CRD_FOLDERS = ("deploy/crds", "config/crd/bases", "crds", "deploy")
SAMPLE_FOLDERS = ("deploy/crds", "config/samples")
KUSTOMIZE_FOLDERS = ("config/default", "deploy")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
PREREQUISITE_FOLDER = "tests/crds"
MANIFEST_FOLDER = "deploy"
# Where OLM's bundles are kept. A project that ships only those has its CRDs and its Deployment there.
BUNDLE_FOLDERS = ("bundle/manifests", "manifests", "deploy/olm-catalog")
DOCKERFILES = ("Dockerfile", "build/Dockerfile", "Containerfile")


@dataclass(frozen=True)
class Layout:
    """The files that scaffolding writes and keeps current."""

    dockerfile: str
    deployment: str
    role: str
    role_binding: str
    own_role: str  # For rules that hold in the operator's namespace only.
    crds: str
    samples: str


PLAIN = Layout(
    dockerfile="build/Dockerfile",
    deployment="deploy/operator.yaml",
    role="deploy/role.yaml",
    role_binding="deploy/role_binding.yaml",
    own_role="deploy/role.yaml",
    crds="deploy/crds",
    samples="deploy/crds",
)
KUSTOMIZE = Layout(
    dockerfile="Dockerfile",
    deployment="config/manager/manager.yaml",
    role="config/rbac/role.yaml",
    role_binding="config/rbac/role_binding.yaml",
    own_role="config/rbac/leader_election_role.yaml",
    crds="config/crd/bases",
    samples="config/samples",
)
LAYOUTS = (KUSTOMIZE, PLAIN)
