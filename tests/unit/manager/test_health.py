from watchkeeper.manager.health import Readiness


def test_once_ready_only_a_lasting_problem_fails_the_probe():
    story = [
        (0, "down", "down"),
        (1, None, None),
        (2, "down", None),
        (31, "down", None),
        (32, "down", "down"),
    ]
    story += [(33, None, None), (99, "down", None)]
    state = {}
    probe = Readiness(lambda: state["problem"], lambda: state["time"])
    for state["time"], state["problem"], expected in story:
        assert probe() == expected
