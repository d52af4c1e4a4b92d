import aiohttp
import pytest
from prometheus_client import CollectorRegistry, Gauge

from watchkeeper.backends.ansible.output.user_metrics import UserMetrics


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.mark.parametrize(
    ("type_", "changes", "sample", "value"),
    [
        ("counter", [{"increment": True, "add": 5}, {"add": 2.5, "increment": None}], "m", 3.5),
        ("gauge", [{"set": 7}, {"decrement": True}, {"subtract": 2}, {"add": 1, "set": 99}], "m", 5),
        ("gauge", [{"set": 7}, {"set": 0}], "m", 0),
        ("histogram", [{"observe": 2}, {"observe": 0}], "m_count", 2),
        ("summary", [{"observe": 2}, {"observe": 3}], "m_sum", 5),
    ],
)
def test_changes(registry, type_, changes, sample, value):
    metrics = UserMetrics(registry)
    for change in changes:
        metrics.update({"name": "m", "description": "Mine.", type_: change})
    assert registry.get_sample_value(sample) == value


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ([], "exactly one"),
        ({"name": "m", "gauge": {}, "counter": {}}, "exactly one"),
        ({"name": "m", "counter": {"add": -1}}, "cannot decrease"),
        ({"name": "m", "gauge": {"set": "high"}}, "must be a number"),
        ({"name": "m", "summary": {"observe": 1}}, "which is a counter"),
        ({"name": "two words", "gauge": {}}, "not a metric's name"),
        ({"name": "built_in", "counter": {}}, "clashes"),
    ],
)
def test_refusals(registry, order, cause):
    Gauge("built_in", "Ours.", registry=registry)
    metrics = UserMetrics(registry)
    metrics.update({"name": "m", "counter": {}})
    with pytest.raises(ValueError, match=cause):
        metrics.update(order)


async def test_a_second_operator_gets_a_port_of_its_own(registry):
    first, second = UserMetrics(CollectorRegistry()), UserMetrics(registry)
    taken = await first.listen(0)
    url = await second.listen(int(taken.removesuffix("/metrics").rpartition(":")[2]))
    async with aiohttp.ClientSession() as http:
        assert (await http.post(url, json={"name": "m_total", "counter": {"add": 1}})).status == 200
        assert (await http.post(url, data="{")).status == 400
        assert (await http.get(url)).status == 405
    assert registry.get_sample_value("m_total") == 1
    await first.close()
    await second.close()
