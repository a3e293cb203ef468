"""What the engine asks of a model, and what it hears back."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from senate import v1 as pb
from senate.errors import NodeError


class Prompt(msgspec.Struct):
    """One model call, the same for every provider."""

    system: str
    messages: Sequence[pb.Message]
    # Which message is the node's input. Those before it are history; those after it, later turns.
    input_index: int = 0
    # They go with the input message.
    attachments: Sequence[pb.Attachment] = ()
    # Offsets in the input's text, rising, at which the same agent's input in earlier calls ended or
    # in later ones will go on. Empty when no other call shares a prefix of this input.
    cache_points: Sequence[int] = ()
    tools: Sequence[pb.Tool] = ()
    output_schema: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str = ""
    service_tier: str = ""
    # A JSON object of sampling parameters, which were checked when the run was accepted.
    extra_json: str = ""
    allow_truncation: bool = False
    # Whether anyone wants the text as it is written.
    stream: bool = False
    # Who is asking, such as a run's id. Owners take turns when a provider is busy.
    owner: str = ""


class Reply(msgspec.Struct):
    # From the assistant. Its tool calls have ids of our own.
    message: pb.Message
    truncated: bool = False


class Meter(Protocol):
    """Follows one model call through its tries: `reserve`, `start`, any text, then `settle`."""

    # Whether a token or cost limit applies. Then each prompt has `max_tokens`.
    capped: bool

    async def reserve(self, model: str, most: pb.Usage) -> None:
        """Set aside the most that the next try can use. Waits for room, or raises `NodeError`."""

    async def start(self) -> None:
        """The try has its turn with the provider, and is sent when this returns."""

    def text(self, text: str) -> None:
        """More of the answer. Called only for a prompt with `stream`."""

    def reasoning(self, text: str) -> None:
        """More of the reasoning. Called only for a prompt with `stream`."""

    def settle(self, used: pb.Usage, outcome: Reply | NodeError, *, again: bool = False) -> None:
        """End the try, and say whether another follows.

        Called exactly once for each `reserve` that returned, also when the task is cancelled. A try
        that was sent has `model_calls` 1, and one that was not has an empty usage.
        """
