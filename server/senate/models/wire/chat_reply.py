"""A reply in the shape of OpenAI's Chat Completions, with the variations that servers add."""

from collections.abc import Iterable
from typing import Any

import msgspec

from senate.models.failures import reported_failure
from senate.models.seam import Billing, CallPart, Chunk, Json
from senate.models.wire.decoding import Decoder, as_text, unreadable
from senate.models.wire.finishes import end_reply, finish_for
from senate.models.wire.usage import Usage

_CALL_FIELDS = {"index", "id", "type", "function"}


class _Delta(msgspec.Struct, omit_defaults=True, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None
    # The rest go back to the provider with a turn that calls tools.
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_opaque: str | None = None
    encrypted_content: str | None = None
    reasoning_details: list[Json] | None = None
    reasoning_items: list[Json] | None = None
    extra_content: Json | None = None


_KEPT_FIELDS = _Delta.__struct_fields__[3:]
_EMPTY = _Delta()


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    # OpenRouter passes on its upstream's reason, which may be worse than its own.
    native_finish_reason: Any = None
    error: Any = None


class _Groq(msgspec.Struct, gc=False):
    usage: Usage | None = None


class Completion(msgspec.Struct, gc=False):
    """A whole reply, or one event of a stream."""

    choices: list[_Choice] | None = None
    usage: Usage | None = None
    x_groq: _Groq | None = None
    error: Any = None
    # Some servers send an error's fields with nothing around them.
    message: Any = None


class _Served(msgspec.Struct, gc=False):
    """Every event of a stream repeats these, so they are read only beside the usage."""

    service_tier: Any = None
    model: Any = None


_DECODER = Decoder(Completion)
_decode_served = Decoder(_Served).decode
_DONE = b"[DONE]"


class ChatReader:
    __slots__ = ("done",)

    def __init__(self) -> None:
        self.done = False

    def read_events(self, events: list[bytes], chunk: Chunk) -> None:
        self.done = _DONE in events
        if self.done:
            events = events[: events.index(_DONE)]
        read_completions(_DECODER.decode_all(events), chunk)
        if chunk.billing:
            _read_served(events, chunk.billing, chunk)
        if self.done:
            chunk.finish = chunk.finish or "stop"

    def read_whole(self, body: bytes, chunk: Chunk) -> None:
        completion = _DECODER.decode(body)
        read_completions([completion], chunk)
        if not completion.choices:
            raise unreadable(body)
        if chunk.billing:
            _read_served([body], chunk.billing, chunk)
        chunk.finish = chunk.finish or "stop"


def read_completions(completions: Iterable[Completion], chunk: Chunk) -> None:
    for completion in completions:
        usage = completion.usage or (completion.x_groq and completion.x_groq.usage)
        if usage and (tokens := usage.tokens()):
            chunk.tokens, chunk.billing = tokens, Billing(cost=usage.dollars())
        if completion.error:
            raise reported_failure(completion.error)
        if completion.choices:
            choice = completion.choices[0]
            delta = choice.delta or choice.message or _EMPTY
            content, delta.content = delta.content, None
            if isinstance(content, str):
                chunk.text += content
            elif content:
                _read_parts(content, chunk)
            # Nearly every event has text alone, and one comparison shows it.
            if delta != _EMPTY:
                _read_rest(delta, chunk, is_whole=choice.delta is None)
            if choice.finish_reason or choice.error:
                _read_ending(choice, chunk)
        elif completion.message:
            raise reported_failure(completion.message)


def _read_served(events: list[bytes], billing: Billing, chunk: Chunk) -> None:
    # Azure's content filter sends events of its own, which say neither, and may send one last.
    for served in map(_decode_served, reversed(events)):
        if served.service_tier or served.model:
            tier, model = as_text(served.service_tier), as_text(served.model)
            chunk.billing = Billing(tier, billing.cost, model)
            return


def _read_ending(choice: _Choice, chunk: Chunk) -> None:
    if choice.error:
        raise reported_failure(choice.error)
    native = as_text(choice.native_finish_reason)
    is_worse = finish_for(native) in ("malformed", "refused", "length")
    end_reply(chunk, native if is_worse else choice.finish_reason or "")


def _read_parts(parts: list[Json], chunk: Chunk) -> None:
    """Mistral's reasoning models send content as typed parts."""
    for part in parts:
        if isinstance(thinking := part.get("thinking"), list):
            inner = (as_text(each.get("text")) for each in thinking if isinstance(each, dict))
            chunk.reasoning += "".join(inner)
        else:
            chunk.reasoning += as_text(thinking)
            chunk.text += as_text(part.get("text"))


def _read_rest(delta: _Delta, chunk: Chunk, *, is_whole: bool) -> None:
    chunk.reasoning += delta.reasoning_content or delta.reasoning or delta.reasoning_text or ""
    chunk.refusal += delta.refusal or ""
    if extras := {name: value for name in _KEPT_FIELDS if (value := getattr(delta, name))}:
        chunk.extras.append(extras)
    for position, call in enumerate(delta.tool_calls or ()):
        index = position if is_whole else call.get("index")
        function = call.get("function")
        function = function if isinstance(function, dict) else {}
        chunk.calls.append(
            CallPart(
                index if isinstance(index, int) else None,
                as_text(call.get("id")),
                as_text(function.get("name")),
                as_text(function.get("arguments")),
                {k: v for k, v in call.items() if k not in _CALL_FIELDS and v is not None},
            )
        )
