"""OpenTelemetry traces: a span for each run, with one for each of its tasks and API calls.

They are made from the finished run and its ledger, so a run does no extra work while it lasts.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from watchkeeper import __version__
from watchkeeper.controller.executor import TimedTask
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


def is_requested() -> bool:
    has_endpoint = any(map(os.getenv, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")))
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    return has_endpoint and not disabled and os.environ.get("OTEL_TRACES_EXPORTER") != "none"


@contextmanager
def exporting() -> Iterator[Callable[[FinishedRun], None]]:
    """Yield the listener for finished runs. The SDK reads its standard variables itself."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise UserError(
            "an OTLP endpoint is set, but no traces are sent; install `watchkeeper[tracing]`"
        ) from error

    name = os.environ.get("OTEL_SERVICE_NAME") or os.environ.get("OPERATOR_NAME") or "watchkeeper"
    provider = TracerProvider(resource=Resource.create({"service.name": name}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("watchkeeper", __version__)
    try:
        yield lambda finished: _trace(tracer, finished)
    finally:
        provider.shutdown()


def _trace(tracer: "Tracer", finished: FinishedRun) -> None:
    from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

    run, ledger, started = finished.run, finished.run.session.ledger, finished.started_at.timestamp()
    facts = _naming(run.ref.namespace, run.ref.name)
    facts |= {"watchkeeper.job": run.id, "watchkeeper.cause": "; ".join(map(str, run.causes))}
    root = tracer.start_span(f"reconcile {run.ref.gvk.kind}", attributes=facts, start_time=_ns(started))
    parent = set_span_in_context(root)
    steps = [TimedTask(f"step {each.name}", each.seconds, each.started_at) for each in run.steps if each.name]
    for task in (*steps, *finished.outcome.tasks):
        began = task.started_at or started
        span = tracer.start_span(ledger.mask(task.name), parent, start_time=_ns(began))
        span.end(_ns(began + task.seconds))
    for call in ledger.timeline:
        target = call.target
        about = _naming(target.namespace, target.name) | {"http.response.status_code": call.status}
        name = f"{target.verb} {target.resource}"
        span = tracer.start_span(name, parent, SpanKind.CLIENT, about, start_time=_ns(call.started_at))
        span.end(_ns(call.ended_at))
    if finished.outcome.failure is not None:
        root.set_status(StatusCode.ERROR, finished.outcome.failure)
    root.end(_ns(started + finished.seconds))


def _naming(namespace: str, name: str) -> dict[str, str | int]:
    return {"k8s.namespace.name": namespace, "watchkeeper.name": name}


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)
