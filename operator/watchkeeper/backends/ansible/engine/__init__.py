"""Runs playbooks, outside the operator's process. See docs/explanation/engine.md.

The modules here run in the operator and never import Ansible. Those in `server` run in the engine's own
processes.
"""

from .client import Engine
from .launch import CUT_MARK, RUN_RESTARTED, Answer, Call, Ending, EngineName, Event, Exit, Launch, Login

__all__ = [
    "CUT_MARK",
    "RUN_RESTARTED",
    "Answer",
    "Call",
    "Ending",
    "Engine",
    "EngineName",
    "Event",
    "Exit",
    "Launch",
    "Login",
]
