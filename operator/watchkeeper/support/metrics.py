"""What /metrics serves: our registry, and the default one, in which authors' metrics are.

Each of ours is declared beside the code that feeds it.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import prometheus_client
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

log = structlog.get_logger("metrics")

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()

# The buckets span everything from a cached read to a database restore.
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 300, 1800)

counter = partial(Counter, registry=REGISTRY)
gauge = partial(Gauge, registry=REGISTRY)
histogram = partial(Histogram, registry=REGISTRY, buckets=_SECONDS)

_SUFFIXES = {
    "counter": ("_total",),
    "summary": ("_sum", "_count"),
    "histogram": ("_bucket", "_sum", "_count"),
    "gaugehistogram": ("_bucket", "_gsum", "_gcount"),
    "info": ("_info",),
}


class Served(Collector):
    """Ours come first. Nothing that an author registers can hide one of them, or fail the scrape."""

    def __init__(self, ours: CollectorRegistry, authors: CollectorRegistry) -> None:
        self._ours = ours
        self._authors = authors
        self._warned: set[str] = set()

    def collect(self) -> Iterator[Metric]:
        taken: set[str] = set()
        for family in self._ours.collect():
            taken |= _names([family])
            yield family
        for collector in reversed(_collectors(self._authors)):  # After a reload, the newest is the live one.
            for family in self._families(collector):
                if taken.isdisjoint(names := _names([family])):
                    taken |= names
                    yield family
                elif collector is not prometheus_client.PROCESS_COLLECTOR:
                    self._warn(f"The metric {family.name} is left out, since that name is taken; rename it")

    def _families(self, collector: Collector) -> list[Metric]:
        try:
            return list(collector.collect())
        except Exception as error:
            self._warn(f"The metrics of {collector} are left out, since collecting them failed", error)
            return []

    def _warn(self, message: str, error: Exception | None = None) -> None:
        if message not in self._warned:
            self._warned.add(message)
            (log.error if error else log.warning)(message, exc_info=error)


class Redefinitions:
    """Lets code that is imported again define its metrics again, which the library refuses.

    The old ones stay until then, since a package that defined some of them is not imported again.
    """

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._register = registry.register
        self._outdated: set[Collector] = set()

    def allow(self) -> None:
        """Let each metric that exists now be replaced by one with its name."""
        self._outdated = set(_collectors(self._registry))
        # A metric registers itself as it is made, so there is no other place to step in.
        self._registry.register = self._replace  # type: ignore[method-assign]

    def _replace(self, collector: Collector) -> None:
        try:
            self._register(collector)
        except ValueError:
            names = _names(getattr(collector, "describe", collector.collect)())
            for old, held in _collectors(self._registry).items():
                if old in self._outdated and not names.isdisjoint(held):
                    self._registry.unregister(old)
            self._register(collector)


def _collectors(registry: CollectorRegistry) -> dict[Collector, list[str]]:
    return registry._collector_to_names.copy()  # The library has no public way to list them.


def _names(families: Iterable[Metric]) -> set[str]:
    return {each.name + suffix for each in families for suffix in ("", *_SUFFIXES.get(each.type, ()))}


SERVED = Served(REGISTRY, prometheus_client.REGISTRY)
allow_redefinitions = Redefinitions(prometheus_client.REGISTRY).allow
