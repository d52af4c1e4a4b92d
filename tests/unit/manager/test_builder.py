"""Every command gets its operator from `build_manager`, so that what a user tests is what runs."""

import ast

from helpers import REPOSITORY

SOURCE = REPOSITORY / "operator/watchkeeper"
MADE_ONLY_IN = {
    "Manager": {"manager/builder.py"},
    "Proxy": {"manager/builder.py"},
    "Providers": {"manager/builder.py"},
    "Runtime": {"manager/builder.py"},
    "Controller": {"manager/manager.py"},
    "Webhooks": {"manager/manager.py"},
    "review_server": {"manager/webhooks.py"},
    "_Canary": {"manager/registrar.py"},
}


def test_each_part_of_an_operator_is_made_in_one_place():
    found = {}
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
                if name in MADE_ONLY_IN:
                    found.setdefault(name, set()).add(path.relative_to(SOURCE).as_posix())
    assert found == MADE_ONLY_IN, "give build_manager a transport or a registrar instead"
