"""The loopback endpoint to which `osdk_metric` posts a role's own metrics."""

import re
import time
from collections.abc import Iterator
from typing import Any

import orjson
from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, Histogram, Summary
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

UPSTREAM_PORT = 5050
MAX_METRICS = 1000

_HOST = "127.0.0.1"
_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_GO_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_TYPES = ("counter", "gauge", "histogram", "summary")


class _Counter(Collector):
    """The library's Counter would add `_total` to the name, and so break the user's queries."""

    def __init__(self, name: str, description: str) -> None:
        self._name, self._description = name, description
        self.value = 0.0

    def collect(self) -> Iterator[Metric]:
        stem = self._name.removesuffix("_total")
        family = Metric(stem, self._description, "unknown" if stem == self._name else "counter")
        family.add_sample(self._name, {}, self.value)
        yield family

    describe = collect


class UserMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._metrics: dict[str, tuple[str, Any]] = {}
        self._runner: web.ServerRunner | None = None

    async def listen(self, port: int = UPSTREAM_PORT) -> str:
        """Return the URL. Roles that post by hand expect upstream's port, so that is tried first."""
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.5)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, _HOST, port).start()
        except OSError:
            await web.TCPSite(self._runner, _HOST, 0).start()
        return f"http://{_HOST}:{self._runner.addresses[0][1]}/metrics"

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()
        while self._metrics:
            self._registry.unregister(self._metrics.popitem()[1][1])

    def update(self, request: Any) -> None:
        """Apply what `osdk_metric` posted, or raise ValueError."""
        types = [name for name in _TYPES if isinstance(request, dict) and request.get(name) is not None]
        if len(types) != 1 or not isinstance(request[types[0]], dict):
            raise ValueError(f"give exactly one of {', '.join(_TYPES)}")
        [type_] = types
        change = _numbers_in(request[type_])
        if type_ == "counter" and change.get("add", 0) < 0:
            raise ValueError("counter metrics cannot decrease in value; use a gauge")
        metric = self._metric(request.get("name"), type_, str(request.get("description", "")))
        if type_ == "counter":
            metric.value += 1 if change.get("increment") else change.get("add", 0)
        elif type_ == "gauge":
            _change_gauge(metric, change)
        else:
            metric.observe(change.get("observe", 0))

    def _metric(self, name: Any, type_: str, description: str) -> Any:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a metric's name; use letters, digits and underscores")
        if name not in self._metrics:
            if len(self._metrics) >= MAX_METRICS:
                raise ValueError(
                    f"there are {MAX_METRICS} metrics already; keep resources out of their names"
                )
            created = _create(name, type_, description)
            try:
                self._registry.register(created)
            except ValueError:
                raise ValueError(f"{name} clashes with another metric; choose another name") from None
            self._metrics[name] = type_, created
        known, metric = self._metrics[name]
        if known != type_:
            raise ValueError(f"cannot change metric type of {name}, which is a {known}")
        return metric

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if request.path != "/metrics":
            return web.Response(status=404, text="Not found\n")
        if request.method != "POST":
            return web.Response(status=405, text="Method not allowed\n")
        try:
            self.update(orjson.loads(await request.read()))
        except ValueError as error:
            return web.Response(status=400, text=f"{error}\n")
        return web.Response()


def _numbers_in(change: dict[str, Any]) -> dict[str, float]:
    given = {name: value for name, value in change.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int | float):
            raise ValueError(f"{name} must be a number or a boolean")
    return given


def _create(name: str, type_: str, description: str) -> Collector:
    if type_ == "counter":
        return _Counter(name, description)
    if type_ == "histogram":
        return Histogram(name, description, registry=None, buckets=_GO_BUCKETS)
    return (Gauge if type_ == "gauge" else Summary)(name, description, registry=None)


def _change_gauge(gauge: Gauge, change: dict[str, float]) -> None:
    if change.get("increment") or change.get("decrement"):
        gauge.inc(1 if change.get("increment") else -1)
    elif step := change.get("add") or -change.get("subtract", 0):
        gauge.inc(step)
    elif change.get("set_to_current_time") and not change.get("set"):
        gauge.set(time.time())
    elif "set" in change:
        gauge.set(change["set"])
