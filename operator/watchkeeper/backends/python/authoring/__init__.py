"""CRDs from handlers' models, and RBAC rules from what handlers declare. Neither needs a cluster."""

from watchkeeper.backends.python.authoring.definitions import crds_of
from watchkeeper.backends.python.authoring.permissions import permissions_of

__all__ = ["crds_of", "permissions_of"]
