import pytest

from engines import Player

collect_ignore = ["project"]


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="session")
def fast(run_folder):
    with Player("fast", run_folder) as player:
        yield player


@pytest.fixture(scope="session")
def stock(run_folder):
    with Player("stock", run_folder) as player:
        yield player


@pytest.fixture(params=["fast", "stock"])
def either(request):
    return request.getfixturevalue(request.param)
