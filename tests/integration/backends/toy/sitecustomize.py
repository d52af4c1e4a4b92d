"""Registers the toy backend in every process that has this folder on its PYTHONPATH."""

from watchkeeper.project.backend import REGISTRY

REGISTRY["toy"] = "toy_backend:BACKEND"
