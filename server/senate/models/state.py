"""`Message.provider_state`: what a provider wants back with a turn that called tools.

It can come back from a caller, so it is read through the types below, which have no room for a
role, content or a request parameter.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec

from senate import v1 as pb
from senate.models.seam import Json
from senate.models.text import to_json


class Thinking(msgspec.Struct, tag_field="type", tag="thinking"):
    thinking: str = ""
    signature: str = ""


class RedactedThinking(msgspec.Struct, tag_field="type", tag="redacted_thinking"):
    data: str = ""


class Signatures(msgspec.Struct):
    thought_signatures: list[str]


class Extras(msgspec.Struct, omit_defaults=True):
    """Fields of an assistant's message, under the names that providers give them."""

    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_opaque: str | None = None
    encrypted_content: str | None = None
    reasoning_details: list[Json] | None = None
    reasoning_items: list[Json] | None = None
    thinking_blocks: list[Thinking | RedactedThinking] | None = None
    extra_content: Json | None = None
    provider_specific_fields: Signatures | None = None


class ReasoningItem(msgspec.Struct, tag_field="type", tag="reasoning"):
    id: str = ""
    encrypted_content: str = ""
    summary: list[str] = []
    content: list[str] = []


class MessageItem(msgspec.Struct, tag_field="type", tag="message"):
    id: str = ""
    phase: str = ""
    # How much of the message's text is this item's.
    chars: int = 0


class CallItem(msgspec.Struct, tag_field="type", tag="function_call"):
    id: str = ""


class State(msgspec.Struct):
    # Only this "provider/model" gets it back.
    model: str = ""
    message: Extras = msgspec.field(default_factory=Extras)
    # The extra fields of each tool call.
    calls: list[Json] = []
    # Reasoning that came between <think> tags.
    think: str = ""
    # Where each thinking block stood among the message's blocks.
    places: list[int] = []
    # The items of a reply from the Responses API, in their order.
    items: list[ReasoningItem | MessageItem | CallItem] = []

    def thought_signature(self, position: int) -> str:
        """Gemini's signature of the tool call at this position, if it has one."""
        extras = self.calls[position] if position < len(self.calls) else {}
        fields = extras.get("provider_specific_fields")
        signature = fields.get("thought_signature") if isinstance(fields, dict) else None
        return signature if isinstance(signature, str) else ""


def signed_call(signature: str | None) -> Json | None:
    """A call's extra fields as litellm has them, so a conversation can change its transport."""
    return {"provider_specific_fields": {"thought_signature": signature}} if signature else None


_NOTHING = State()
_DECODER = msgspec.json.Decoder(State)


def remember(model: str, pieces: Iterable[Json], calls: list[Json], think: str) -> str:
    by_field = defaultdict(list)
    for piece in pieces:
        for name, value in piece.items():
            by_field[name].append(value)
    if not (by_field or think or any(calls)):
        return ""
    message = {name: _join(values) for name, values in by_field.items()}
    if isinstance(details := message.get("reasoning_details"), list):
        message["reasoning_details"] = _join_details(details)
    if isinstance(blocks := message.get("thinking_blocks"), list):
        message["thinking_blocks"] = _join_thinking(blocks)
    state = {name: message.pop(name, []) for name in ("places", "items")}
    state = {"model": model, "message": message, "calls": calls, "think": think} | state
    return to_json({name: value for name, value in state.items() if value})


def recall(message: pb.Message, model: str) -> State:
    """The message's state, or an empty one if it is malformed or another model's."""
    if not message.provider_state:
        return _NOTHING
    try:
        state = _DECODER.decode(message.provider_state)
    except (msgspec.DecodeError, RecursionError):
        return _NOTHING
    return state if state.model == model else _NOTHING


def _join(values: list[Any]) -> Any:
    """One field's streamed pieces, as they would have come unstreamed."""
    if all(isinstance(value, str) for value in values):
        return "".join(values)
    if all(isinstance(value, list) for value in values):
        return [item for value in values for item in value]
    if all(isinstance(value, dict) for value in values):
        return {name: item for value in values for name, item in value.items()}
    return values[-1]


def _join_thinking(blocks: list[Json]) -> list[Json]:
    """litellm streams a block as unsigned pieces, and then its signature."""
    joined, pieces = [], []
    for block in blocks:
        if block.get("type") == "redacted_thinking":
            joined.append(block)
            continue
        pieces.append(block.get("thinking") or "")
        if signature := block.get("signature"):
            joined.append({"type": "thinking", "thinking": "".join(pieces), "signature": signature})
            pieces = []
    if pieces:
        joined.append({"type": "thinking", "thinking": "".join(pieces)})
    return joined


def _join_details(details: list[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning as many small ones, and signs the whole."""
    joined = []
    for (kind, _), run in groupby(details, lambda block: (block.get("type"), block.get("index"))):
        blocks = list(run)
        if kind not in ("reasoning.text", "reasoning.summary"):
            joined += blocks
            continue
        field = kind.removeprefix("reasoning.")
        whole = blocks[0] | {k: v for block in blocks for k, v in block.items() if v}
        joined.append(whole | {field: "".join(str(block.get(field) or "") for block in blocks)})
    return joined
