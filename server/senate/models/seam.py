"""The seam: a transport turns a request into chunks. Everything above it is written once."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import msgspec

from senate.models.call import Prompt
from senate.models.profiles import Profile

Json: TypeAlias = dict[str, Any]
# "tools" is a stop in order to call them. "malformed" is the model's mistake, which another try
# may not repeat, and "failed" is the provider's.
Finish: TypeAlias = Literal["stop", "tools", "length", "refused", "malformed", "failed", "unknown"]


class Request(msgspec.Struct):
    name: str  # "provider/model"
    model: str
    profile: Profile
    # Already adapted to the profile.
    prompt: Prompt
    stream: bool


class Tokens(NamedTuple):
    """As in `Usage`: input includes what was cached, and output includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class Billing(NamedTuple):
    """What a reply says of its own price, as far as the provider says anything."""

    tier: str | None = None
    # US dollars.
    cost: float | None = None
    model: str | None = None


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
    billing: Billing | None = None
    # Set only when the provider itself said that the reply is over, with its own words for why.
    finish: Finish | None = None
    finish_reason: str = ""
    # The whole answer, where some of the text was only the model's remarks on the way to it.
    answer: str | None = None
    # Characters that the model wrote, and that the reader holds, which a later chunk will give.
    pending_chars: int = 0
    held_chars: int = 0


Emit: TypeAlias = Callable[[Chunk], None]


class Transport(Protocol):
    async def prepare(self, model: str) -> None:
        """Do any slow loading, which is neither timed nor billed. May raise `ProviderError`."""

    async def send(self, request: Request, emit: Emit) -> None:
        """Make one try, or raise `ProviderError`. Cancelling it stops the provider's work."""

    async def close(self) -> None: ...
