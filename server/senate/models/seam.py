"""The seam: a transport turns a request into chunks. Everything above it is written once."""

from collections.abc import Callable, Set
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import msgspec

from senate.models.call import Prompt
from senate.models.catalog import Facts

Json: TypeAlias = dict[str, Any]
Finish: TypeAlias = Literal["stop", "length", "refused"]
# Parts of a request that some servers refuse, and that a call can do without.
Feature: TypeAlias = Literal["max_tokens", "stream_options", "native_schema"]


class Request(msgspec.Struct):
    name: str  # "provider/model"
    model: str
    facts: Facts
    prompt: Prompt
    stream: bool
    avoid: Set[Feature]


class Tokens(NamedTuple):
    """As in `Usage`: input includes what was cached, and output includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class CallPart(msgspec.Struct):
    """Some or all of a tool call, labelled as the provider labelled it."""

    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: Json | None = None


class Chunk(msgspec.Struct):
    """All that one read from the provider added to the reply."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: list[CallPart] = []
    # Pieces of the message's fields that the provider wants back on the next turn.
    extras: list[Json] = []
    # The total so far.
    tokens: Tokens | None = None
    # Set only when the provider itself said that the reply is over.
    finish: Finish | None = None


Emit: TypeAlias = Callable[[Chunk], None]


class Transport(Protocol):
    async def prepare(self, model: str) -> None:
        """Do any slow loading, which is neither timed nor billed. May raise `ProviderError`."""

    async def send(self, request: Request, emit: Emit) -> None:
        """Make one try, or raise `ProviderError`. Cancelling it stops the provider's work."""

    async def close(self) -> None: ...
