"""What a run sends to the operator is bounded."""

import json
import sys

import pytest

from engines import write_playbook


@pytest.mark.parametrize("engine", ["fast", pytest.param("stock", marks=pytest.mark.slow)])
def test_the_middle_of_a_long_output_is_cut(request, tmp_path, engine):
    script = "print('first', *['x' * 99] * 30_000, 'last', sep='\\n'); raise SystemExit('the cause')"
    playbook = write_playbook(tmp_path, {"command": {"argv": [sys.executable, "-c", script]}})
    played = request.getfixturevalue(engine).play(playbook)
    assert len(json.dumps(played.events)) < 2_500_000
    result = played.results[0]["res"]
    assert (result["rc"], result["stderr"]) == (1, "the cause")
    assert result["stdout"].startswith("first\n") and result["stdout"].endswith("\nlast")
    assert "The middle of this output is left out" in played.events[-2]["stdout"]
