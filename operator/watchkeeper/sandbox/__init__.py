"""A real Kubernetes control plane on loopback."""

from watchkeeper.sandbox.control_plane import Sandbox

__all__ = ["Sandbox"]
