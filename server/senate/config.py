"""The operator's TOML file. docs/configuration.md describes each key."""

import tomllib
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from senate.errors import ConfigError
from senate.heartbit import unknown_key

HttpUrl = Annotated[str, Field(pattern=r"^https?://[^/\s]+")]
Address = Annotated[str, Field(pattern=r"^.+:\d{1,5}$")]
Tenant = Annotated[str, Field(pattern=r"^[^\x00]{1,256}$")]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Price(Table):
    """US dollars per million tokens. Cached tokens cost as much as input unless stated."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Provider(Table):
    base_url: HttpUrl | None = None
    api_key_env: str | None = None
    transport: Literal["openai", "responses", "anthropic", "gemini", "litellm"] | None = None
    max_concurrency: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    prices: dict[str, Price] = {}
    max_retries: NonNegativeInt = 3
    idle_timeout_seconds: PositiveFloat = 300
    # A reply that is not streamed shows no progress, so it gets this long instead.
    reply_timeout_seconds: PositiveFloat = 3600
    context_tokens: PositiveInt | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    # What `Agent.extra_json` may hold, beyond what the model's profile lists.
    extra_parameters: list[str] = []
    # By a deployment's or an alias's name: the model that it is, for its profile and its price.
    base_models: dict[str, str] = {}
    # The only models that callers may name. For `local`, none may be named unless it is listed.
    models: list[str] | None = None


class ModelChoice(Table):
    """Heartbit's way to name a model: `[provider]`, and an agent's `provider`."""

    name: str
    model: str
    base_url: HttpUrl | None = None
    api_key_env: str | None = None

    @property
    def full_name(self) -> str:
        return f"{self.name}/{self.model}"


class TeamAgent(Table):
    """One of `[[agents]]`. Its other keys are fields of the `Agent` message."""

    model_config = ConfigDict(extra="allow")

    name: str
    description: str = ""
    provider: ModelChoice | None = None


class McpServer(Table):
    url: HttpUrl | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    # The only tools that agents get. Default: all that the server lists.
    tools: list[str] | None = None
    require_approval: list[str] = []
    timeout_seconds: PositiveFloat = 120

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("set either url or command")
        return self


class Ceilings(Table):
    """Limits on every run, which no request can loosen."""

    max_model_calls: PositiveInt | None = None
    max_total_tokens: PositiveInt | None = None
    max_cost_usd: PositiveFloat | None = None
    timeout_seconds: PositiveFloat | None = None


class Server(Table):
    listen: str = "127.0.0.1:50051"
    # Health checks alone, in plain text, for probes that cannot speak TLS.
    health_listen: Address | None = None
    insecure: bool = False
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    max_runs: PositiveInt = 5000
    drain_seconds: NonNegativeFloat = 20
    heartbeat_seconds: PositiveFloat = 15
    answer_timeout_seconds: PositiveFloat = 24 * 3600
    limits: Ceilings = Ceilings()

    @model_validator(mode="after")
    def _has_whole_certificate(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("set both tls_cert and tls_key")
        return self


class Store(Table):
    # A file's path or a postgresql:// URL. Default: senate.db in the user's data folder.
    location: str | None = Field(default=None, repr=False)
    # To PostgreSQL, at most, besides the one that listens.
    connections: PositiveInt = 10
    retention_days: PositiveFloat | None = None
    board_history: PositiveInt = 100_000


class Cluster(Table):
    temporal: Annotated[str, Field(pattern=r"^[^/@]+:\d{1,5}$")]
    namespace: Annotated[str, Field(min_length=1)] = "default"
    task_queue: Annotated[str, Field(min_length=1)] = "senate"
    # Default: on if any of the four keys below is set.
    tls: bool | None = None
    tls_ca: FilePath | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    api_key_env: str | None = None

    @property
    def uses_tls(self) -> bool:
        implied = bool(self.tls_ca or self.tls_cert or self.api_key_env)
        return implied if self.tls is None else self.tls

    @model_validator(mode="after")
    def _has_consistent_tls(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("set both tls_cert and tls_key")
        if not self.uses_tls and (self.tls_ca or self.tls_cert):
            raise ValueError("tls is false, so its files would be ignored; remove one or the other")
        return self


class ApiKey(Table):
    tenant: Tenant
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class Auth(Table):
    keys: list[ApiKey] = []
    client_ca: FilePath | None = None

    @model_validator(mode="after")
    def _admits_someone(self) -> Self:
        if not self.keys and self.client_ca is None:
            raise ValueError("set keys or client_ca, or remove the table")
        return self


class Telemetry(Table):
    log_format: Literal["text", "json"] = "text"
    metrics_listen: Address | None = None
    otlp_endpoint: HttpUrl | None = None
    # Default: what the OTEL_ variables say, or else gRPC.
    otlp_protocol: Literal["grpc", "http/protobuf"] | None = None
    # Put inputs, outputs and tools' arguments and results in spans.
    capture_content: bool = False


class Config(Table):
    provider: ModelChoice | None = None
    # These three hold protobuf messages, which `senate.flow` reads.
    orchestrator: dict[str, Any] = {}
    agents: list[TeamAgent] = []
    flows: dict[str, dict[str, Any]] = {}

    providers: dict[str, Provider] = {}
    mcp: dict[str, McpServer] = {}
    server: Server = Server()
    store: Store = Store()
    cluster: Cluster | None = None
    auth: Auth | None = None
    telemetry: Telemetry = Telemetry()

    @property
    def default_model(self) -> str:
        return self.provider.full_name if self.provider else ""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def load_config(path: Path) -> Config:
    try:
        return parse_config(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}") from error


def parse_config(document: dict[str, Any], source: str = "config") -> Config:
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        lines = []
        for error in invalid.errors():
            *parents, key = error["loc"]
            problem = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                table = str(parents[-1]) if parents else ""
                problem = unknown_key(table, str(key), _keys_at(parents))
            field = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
            lines.append(f"{source}: {field[1:]}: {problem}")
        # The cause is dropped because it quotes values, and a misplaced one may be a secret.
        raise ConfigError("\n".join(lines)) from None


def _keys_at(location: Sequence[str | int]) -> list[str]:
    shape: Any = Config
    for step in location:
        if typing.get_origin(shape) in (list, dict):
            shape = typing.get_args(shape)[-1]
        else:
            shape = shape.model_fields[step].annotation
        if type(None) in typing.get_args(shape):
            shape = typing.get_args(shape)[0]
    return list(shape.model_fields)
