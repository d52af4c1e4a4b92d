"""How authors' metrics are served beside ours."""

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from structlog.testing import capture_logs

from watchkeeper.support import metrics


def test_an_authors_metric_neither_hides_ours_nor_fails_the_scrape(monkeypatch):
    ours, authors = CollectorRegistry(), CollectorRegistry()
    Counter("runs", "", registry=ours).inc(1)
    Gauge("before", "", registry=authors).set(2)
    Gauge("runs_total", "", registry=authors).set(3)
    Gauge("broken", "", registry=authors).set_function(lambda: 1 / 0)
    Gauge("after", "", registry=authors).set(4)
    served = metrics.Served(ours, authors)
    monkeypatch.setattr(metrics, "log", metrics.structlog.get_logger())  # A used logger can't be captured.
    with capture_logs() as entries:
        generate_latest(served)
        lines = generate_latest(served).decode().splitlines()
    assert {line for line in lines if line[0] != "#"} == {"runs_total 1.0", "before 2.0", "after 4.0"}
    assert [entry["event"] for entry in entries] == [
        "The metrics of gauge:broken are left out, since collecting them failed",
        "The metric runs_total is left out, since that name is taken; rename it",
    ]
