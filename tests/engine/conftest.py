import pytest

from engines import SyncEngine

collect_ignore = ["project"]


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="session")
def fast(run_folder):
    with SyncEngine("fast", run_folder) as runner:
        yield runner


@pytest.fixture(scope="session")
def stock(run_folder):
    with SyncEngine("stock", run_folder) as runner:
        yield runner


@pytest.fixture(params=["fast", "stock"])
def either(request):
    return request.getfixturevalue(request.param)
