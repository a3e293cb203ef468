"""OpenTelemetry's variables."""

import gzip
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from senate.config import Telemetry
from senate.telemetry.otlp import GRPC, HTTP, find_collector
from senate.telemetry.setup import telemetry
from tests.support.flows import agent
from tests.support.server import free_port, server_in_thread, settings


def variables(**short):
    return {
        name if name.startswith("OTEL_") else f"OTEL_EXPORTER_OTLP_{name}": value
        for name, value in short.items()
    }


@pytest.mark.parametrize(
    ("config", "environ", "expected"),
    [
        ({}, variables(PROTOCOL=HTTP, ENDPOINT=""), None),
        ({}, variables(ENDPOINT="http://a", OTEL_TRACES_EXPORTER="none"), None),
        ({"otlp_endpoint": "http://c"}, variables(OTEL_SDK_DISABLED="TRUE"), None),
        ({}, variables(ENDPOINT="http://a"), (GRPC, "http://a")),
        ({}, variables(ENDPOINT="http://a", PROTOCOL="pigeon"), (GRPC, "http://a")),
        ({}, variables(ENDPOINT="http://a/b/", PROTOCOL=HTTP), (HTTP, "http://a/b/v1/traces")),
        ({}, variables(TRACES_ENDPOINT="http://t", PROTOCOL="HTTP/JSON"), (HTTP, "http://t")),
        (
            {},
            variables(ENDPOINT="a", TRACES_ENDPOINT="t", PROTOCOL=HTTP, TRACES_PROTOCOL=GRPC),
            (GRPC, "t"),
        ),
        ({}, variables(OTEL_TRACES_EXPORTER="otlp"), (GRPC, "http://localhost:4317")),
        ({"otlp_endpoint": "http://c"}, variables(PROTOCOL=HTTP), (HTTP, "http://c/v1/traces")),
        ({"otlp_endpoint": "http://c"}, variables(ENDPOINT="a", PROTOCOL=HTTP), (GRPC, "http://c")),
        (
            {"otlp_endpoint": "http://c/v1/traces", "otlp_protocol": HTTP},
            variables(PROTOCOL=GRPC),
            (HTTP, "http://c/v1/traces"),
        ),
    ],
)
def test_the_protocol_and_the_endpoint(config, environ, expected):
    found = find_collector(Telemetry(**config), environ)
    assert (found and (found.protocol, found.endpoint)) == expected


@pytest.mark.parametrize(("value", "seconds"), [("2500", 2.5), ("5", 5), ("", 10), ("5s", 10)])
def test_a_timeout_is_in_milliseconds(caplog, value, seconds):
    found = find_collector(Telemetry(), variables(ENDPOINT="http://a", TIMEOUT=value))
    assert found.timeout_seconds == seconds
    assert ("ignoring" in caplog.text) == (value == "5s")


@pytest.mark.parametrize("compression", ["none", "", "gzip"])
def test_grpc_starts_with_any_compression_of_the_specification(monkeypatch, compression):
    environ = variables(ENDPOINT=f"http://127.0.0.1:{free_port()}", COMPRESSION=compression)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with telemetry(Telemetry(), os.environ) as observers:
        assert len(observers) == 1


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append((self.path, self.headers, body))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_spans_arrive_over_http(model, store, collector, monkeypatch):
    environ = variables(
        TRACES_ENDPOINT=f"http://127.0.0.1:{collector.server_port}/spans",
        PROTOCOL=HTTP,
        HEADERS="x-team=a%20b",
        COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="service.name=triage",
    )
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with server_in_thread(settings(model, store), environ) as senate:
        senate.text(agent("a"))
    path, headers, body = collector.received[-1]
    assert (path, headers["x-team"]) == ("/spans", "a b")
    (spans,) = ExportTraceServiceRequest.FromString(gzip.decompress(body)).resource_spans
    resource = {each.key: each.value.string_value for each in spans.resource.attributes}
    assert resource["service.name"] == "triage"
    assert spans.scope_spans[0].spans[-1].name == "invoke_workflow a"
