"""A reply in the shape of OpenAI's Chat Completions, with the variations that servers add."""

from collections.abc import Iterable
from typing import Any

import msgspec

from senate.models.failures import reported_failure
from senate.models.seam import CallPart, Chunk, Finish, Json, Tokens
from senate.models.text import to_json
from senate.models.wire.decoding import Decoder, unreadable

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refused",
    "refusal": "refused",
}
_FAILED_FINISHES = {"error", "abort", "network_error", "insufficient_system_resource"}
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
    error: Any = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class Completion(msgspec.Struct, gc=False):
    """A whole reply, or one event of a stream."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    # Some servers send an error's fields with nothing around them.
    message: Any = None


_DECODER = Decoder(Completion)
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
        if self.done:
            chunk.finish = chunk.finish or "stop"

    def read_whole(self, body: bytes, chunk: Chunk) -> None:
        completion = _DECODER.decode(body)
        read_completions([completion], chunk)
        if not completion.choices:
            raise unreadable(body)
        chunk.finish = chunk.finish or "stop"


def read_completions(completions: Iterable[Completion], chunk: Chunk) -> None:
    for completion in completions:
        if completion.usage:
            chunk.tokens = _tokens(completion.usage) or chunk.tokens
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


def _read_ending(choice: _Choice, chunk: Chunk) -> None:
    reason = (choice.finish_reason or "").lower()
    if choice.error or reason in _FAILED_FINISHES:
        raise reported_failure(choice.error or f"the provider gave up on the reply ({reason})")
    if chunk.finish in (None, "stop"):
        chunk.finish = _FINISHES.get(reason, "stop")


def _read_parts(parts: list[Json], chunk: Chunk) -> None:
    """Mistral's reasoning models send content as typed parts."""
    for part in parts:
        if isinstance(thinking := part.get("thinking"), list):
            inner = (_text(each.get("text")) for each in thinking if isinstance(each, dict))
            chunk.reasoning += "".join(inner)
        else:
            chunk.reasoning += _text(thinking)
            chunk.text += _text(part.get("text"))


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
                _text(call.get("id")),
                _text(function.get("name")),
                _text(function.get("arguments")),
                {k: v for k, v in call.items() if k not in _CALL_FIELDS and v is not None},
            )
        )


def _text(value: Any) -> str:
    """Some servers send arguments as an object, or an id as a number."""
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def _tokens(usage: _Usage) -> Tokens | None:
    input_, output = usage.prompt_tokens or 0, usage.completion_tokens or 0
    if not (input_ or output):
        return None
    cache = usage.prompt_tokens_details or _Details()
    reasoning = (usage.completion_tokens_details or _Details()).reasoning_tokens or 0
    if usage.total_tokens == input_ + output + reasoning:
        # xAI leaves reasoning out of completion_tokens, and bills it all the same.
        output += reasoning
    written = cache.cache_write_tokens or cache.cache_creation_tokens or 0
    return Tokens(input_, output, cache.cached_tokens or 0, written, reasoning)
