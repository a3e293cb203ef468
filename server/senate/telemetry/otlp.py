"""Where spans go, from the config and the variables of OpenTelemetry's specification.

The Python SDK leaves the choice of protocol to its caller, and departs from the specification on
timeouts and on gRPC's compression, so those are read here. It reads headers and TLS files itself.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from senate.config import Telemetry
from senate.errors import quote

logger = logging.getLogger(__name__)

GRPC, HTTP = "grpc", "http/protobuf"
_PREFIX = "OTEL_EXPORTER_OTLP_"
_TRACES_PATH = "/v1/traces"
_DEFAULT_ENDPOINTS = {GRPC: "http://localhost:4317", HTTP: "http://localhost:4318"}
_DEFAULT_TIMEOUT_SECONDS = 10
_LONGEST_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Collector:
    protocol: str
    endpoint: str
    timeout_seconds: float
    gzip: bool


def find_collector(settings: Telemetry, environ: Mapping[str, str]) -> Collector | None:
    """None if no spans are to be exported. An empty variable counts as unset."""
    variables = {name: value.strip() for name, value in environ.items() if value.strip()}
    if variables.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    exact, base = variables.get(f"{_PREFIX}TRACES_ENDPOINT"), variables.get(f"{_PREFIX}ENDPOINT")
    protocol: str
    if settings.otlp_endpoint:
        # If the variables name an endpoint, their protocol is that one's, and not the config's.
        protocol = settings.otlp_protocol or (GRPC if exact or base else _protocol(variables))
        exact, base = None, settings.otlp_endpoint.removesuffix(_TRACES_PATH)
    elif _asks_for_otlp(variables, has_endpoint=bool(exact or base)):
        protocol = settings.otlp_protocol or _protocol(variables)
    else:
        return None
    base = base or _DEFAULT_ENDPOINTS[protocol]
    endpoint = exact or (base if protocol == GRPC else base.rstrip("/") + _TRACES_PATH)
    gzip = _choice(variables, "COMPRESSION", ("none", "gzip")) == "gzip"
    return Collector(protocol, endpoint, _timeout_seconds(variables), gzip)


def _asks_for_otlp(variables: Mapping[str, str], *, has_endpoint: bool) -> bool:
    listed = variables.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split()
    if others := set(listed) - {"otlp", "none"}:
        logger.warning("OTEL_TRACES_EXPORTER: ignoring %s; only otlp is known", ", ".join(others))
    return "otlp" in listed or (has_endpoint and "none" not in listed)


def _protocol(variables: Mapping[str, str]) -> str:
    # A collector takes both encodings at one address, and the SDK can write only protobuf.
    return GRPC if _choice(variables, "PROTOCOL", (GRPC, HTTP, "http/json")) == GRPC else HTTP


def _timeout_seconds(variables: Mapping[str, str]) -> float:
    name, value = _setting(variables, "TIMEOUT")
    if not value.replace(".", "", 1).isdecimal():
        if value:
            logger.warning("%s: ignoring %s; give milliseconds", name, quote(value))
        return _DEFAULT_TIMEOUT_SECONDS
    # The specification counts milliseconds, and the Python SDK seconds. Nobody means under 100 ms.
    seconds = float(value) if float(value) < 100 else float(value) / 1000
    return min(seconds or _LONGEST_TIMEOUT_SECONDS, _LONGEST_TIMEOUT_SECONDS)


def _choice(variables: Mapping[str, str], setting: str, choices: Sequence[str]) -> str:
    """The first choice is the default. The specification has an unknown one logged and ignored."""
    name, value = _setting(variables, setting)
    if value.lower() in choices:
        return value.lower()
    if value:
        logger.warning("%s: ignoring %s; choose from %s", name, quote(value), ", ".join(choices))
    return choices[0]


def _setting(variables: Mapping[str, str], setting: str) -> tuple[str, str]:
    """The variable for traces, or else the one for all signals, with its value."""
    own = f"{_PREFIX}TRACES_{setting}"
    name = own if own in variables else f"{_PREFIX}{setting}"
    return name, variables.get(name, "")
