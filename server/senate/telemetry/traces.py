"""OpenTelemetry spans for a run, its nodes, its model calls and its tool calls."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from senate import v1 as pb
from senate.errors import shorten
from senate.store.runs import StoredRun
from senate.telemetry.observer import Observe, Observer, reason_of
from senate.telemetry.otlp import GRPC, Collector

MAX_CONTENT_CHARS = 4096


class _RunSpans(Observer):
    """Names and attributes follow the GenAI semantic conventions, where those have one."""

    def __init__(self, tracer: trace.Tracer, run: StoredRun, *, capture_content: bool) -> None:
        self._tracer = tracer
        self._capture_content = capture_content
        self._run = tracer.start_span(
            f"invoke_workflow {run.flow.name}",
            TraceContextTextMapPropagator().extract({"traceparent": run.traceparent}),
            attributes={
                "gen_ai.operation.name": "invoke_workflow",
                "gen_ai.workflow.name": run.flow.name,
                "senate.run.id": run.id,
                "senate.run.attempt": run.summary.attempt,
                "senate.tenant": run.tenant,
            },
        )
        self._nodes: dict[str, Span] = {}
        self._tries: dict[str, Span] = {}
        self._tools: dict[str, Span] = {}

    def close(self) -> None:
        for spans in (self._tools, self._tries, self._nodes):
            for span in spans.values():
                span.end()
        self._run.end()

    def on_run_finished(self, event: pb.Event) -> None:
        _record(self._run, event.run_finished.run.usage, event.run_finished.run.error, "senate")

    def on_node_started(self, event: pb.Event) -> None:
        kind, name = event.node_started.kind, event.path.rpartition("/")[2].partition("#")[0]
        operation = "invoke_agent" if kind == "agent" else kind
        span = self._nodes[event.path] = self._start(f"{operation} {name}", event.path)
        if kind == "agent":
            span.set_attributes({"gen_ai.operation.name": operation, "gen_ai.agent.name": name})
        self._capture(span, "senate.input", event.node_started.input)

    def on_node_finished(self, event: pb.Event) -> None:
        if span := self._nodes.pop(event.path, None):
            finished = event.node_finished
            self._capture(span, "senate.output", finished.output.text)
            # Not under gen_ai, or a sum over spans would count each token at every level.
            _record(span, finished.usage, finished.error, "senate")
            span.end()

    def on_model_call_started(self, event: pb.Event) -> None:
        provider, _, model = event.model_call_started.model.partition("/")
        span = self._tries[event.path] = self._start(f"chat {model}", event.path, SpanKind.CLIENT)
        span.set_attributes(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": provider,
                "gen_ai.request.model": model,
            }
        )

    def on_model_call_retried(self, event: pb.Event) -> None:
        self._end_try(event.path, event.model_call_retried)

    def on_model_call_finished(self, event: pb.Event) -> None:
        self._end_try(event.path, event.model_call_finished)

    def on_tool_call_started(self, event: pb.Event) -> None:
        started = event.tool_call_started
        tool = shorten(started.tool, 64)
        span = self._tools[started.call_id] = self._start(f"execute_tool {tool}", event.path)
        span.set_attributes(
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.tool.call.id": started.call_id,
            }
        )
        self._capture(span, "gen_ai.tool.call.arguments", started.arguments_json)

    def on_tool_call_finished(self, event: pb.Event) -> None:
        finished = event.tool_call_finished
        if span := self._tools.pop(finished.call_id, None):
            self._capture(span, "gen_ai.tool.call.result", finished.result.text)
            if finished.result.is_error:
                _fail(span, "tool_error")
            span.end()

    def _start(self, name: str, path: str, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        """A node that began in an earlier execution has no span here, so its ancestor stands in."""
        above = path
        while above and above not in self._nodes:
            above = above.rpartition("/")[0]
        parent = trace.set_span_in_context(self._nodes.get(above, self._run))
        return self._tracer.start_span(name, parent, kind, {"senate.path": path})

    def _end_try(self, path: str, ended: pb.ModelCallRetried | pb.ModelCallFinished) -> None:
        if span := self._tries.pop(path, None):
            _record(span, ended.usage, ended.error, "gen_ai")
            span.end()

    def _capture(self, span: Span, key: str, text: str) -> None:
        if self._capture_content:
            span.set_attribute(key, shorten(text, MAX_CONTENT_CHARS))


def _record(span: Span, usage: pb.Usage, error: pb.RunError, namespace: str) -> None:
    span.set_attributes(
        {
            f"{namespace}.usage.input_tokens": usage.input_tokens,
            f"{namespace}.usage.output_tokens": usage.output_tokens,
            f"{namespace}.usage.cache_read.input_tokens": usage.cache_read_tokens,
            f"{namespace}.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
    )
    if usage.HasField("cost_usd"):
        span.set_attribute("senate.cost_usd", usage.cost_usd)
    if error.reason:
        _fail(span, reason_of(error))


def _fail(span: Span, reason: str) -> None:
    span.set_attribute("error.type", reason)
    span.set_status(StatusCode.ERROR)


@contextmanager
def exporting_traces(collector: Collector, *, capture_content: bool) -> Iterator[Observe]:
    """The SDK reads its other settings, such as the sampler, from the OTEL_ variables."""
    name = OTELResourceDetector().detect().attributes.get("service.name") or "senate"
    resource = Resource.create({"service.name": name})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(_exporter(collector)))
    tracer = provider.get_tracer("senate")
    try:
        yield lambda run: _RunSpans(tracer, run, capture_content=capture_content)
    finally:
        provider.shutdown()


def _exporter(collector: Collector) -> SpanExporter:
    endpoint, timeout = collector.endpoint, collector.timeout_seconds
    if collector.protocol == GRPC:
        import grpc
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        compression = grpc.Compression.Gzip if collector.gzip else grpc.Compression.NoCompression
        return over_grpc.OTLPSpanExporter(endpoint, timeout=timeout, compression=compression)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter(endpoint, timeout=timeout)
