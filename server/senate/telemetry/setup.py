"""Turns on the telemetry that the config asks for. What is off is not even imported."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from senate.config import Telemetry
from senate.errors import ConfigError, needs_extra
from senate.telemetry.logs import RunLog
from senate.telemetry.observer import Observe
from senate.telemetry.otlp import find_collector


@contextmanager
def telemetry(settings: Telemetry, environ: Mapping[str, str]) -> Iterator[list[Observe]]:
    observers: list[Observe] = [RunLog] if settings.log_format == "json" else []
    with ExitStack() as stack:
        if settings.metrics_listen:
            from senate.telemetry.metrics import serving_metrics

            observers.append(stack.enter_context(serving_metrics(settings.metrics_listen)))
        if collector := find_collector(settings, environ):
            try:
                from senate.telemetry.traces import exporting_traces

                traces = exporting_traces(collector, capture_content=settings.capture_content)
                observers.append(stack.enter_context(traces))
            except ImportError:
                raise ConfigError(needs_extra("exporting traces", "otlp")) from None
        yield observers
