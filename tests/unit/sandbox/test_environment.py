import os

from watchkeeper.sandbox.environment import confined
from watchkeeper.support import programs


def test_fetched_programs_outlast_the_sandbox_s_home():
    usual = programs.cache_folder()
    with confined():
        assert programs.cache_folder() == usual


def test_loopback_avoids_the_proxy_and_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".svc")
    before = dict(os.environ)
    with confined():
        assert os.environ["NO_PROXY"] == ".svc,127.0.0.1"
    assert os.environ == before
