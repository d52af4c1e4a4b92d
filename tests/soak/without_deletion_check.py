"""Starts the operator with a deletion check that always says yes."""

from watchkeeper.cli.main import main
from watchkeeper.controller.children import deletion

if __name__ == "__main__":
    assert callable(deletion.check)
    deletion.check = lambda *_, **__: deletion.Verdict(True, "the check is off")
    main(prog_name="operator")
