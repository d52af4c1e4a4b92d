import pytest

from charts import Helm


@pytest.fixture(scope="module", params=[3, pytest.param(4, marks=pytest.mark.slow)], ids=["helm3", "helm4"])
def helm(request, tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, request.param)
