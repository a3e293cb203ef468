"""A reply in the shape of OpenAI's Responses API."""

from typing import Any

import msgspec

from senate.models.failures import reported_failure
from senate.models.seam import Billing, CallPart, Chunk, Json
from senate.models.wire.decoding import Decoder, as_text, unreadable
from senate.models.wire.finishes import end_reply
from senate.models.wire.usage import Usage

_REASONING_DELTAS = {"response.reasoning_summary_text.delta", "response.reasoning_text.delta"}
_ENDINGS = {"response.completed", "response.incomplete", "response.failed"}


class _Part(msgspec.Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    name: str | None = None
    arguments: Any = None


class _Incomplete(msgspec.Struct, gc=False):
    reason: str | None = None


class _Response(msgspec.Struct, gc=False):
    status: str | None = None
    output: list[_Item] | None = None
    incomplete_details: _Incomplete | None = None
    usage: Usage | None = None
    service_tier: str | None = None
    model: str | None = None
    error: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    # An error's fields come either in `error` or with nothing around them.
    error: Any = None
    code: Any = None
    message: Any = None


_decode_events = Decoder(_Event).decode_all
_decode_response = Decoder(_Response).decode


class ResponsesReader:
    """Deltas give the text as it is written. Calls and reasoning come from the finished items."""

    __slots__ = ("_has_reasoning", "_has_text", "_items", "done")

    def __init__(self) -> None:
        self.done = False
        self._has_text = self._has_reasoning = False
        self._items: list[_Item] = []

    def read_events(self, events: list[bytes], chunk: Chunk) -> None:
        # Some gateways end this wire as chat completions end.
        for event in _decode_events(events[:-1] if events[-1:] == [b"[DONE]"] else events):
            if event.type == "response.output_text.delta" and type(event.delta) is str:
                chunk.text += event.delta
            elif not self.done:
                self._read_other(event, chunk)
        self._has_text = self._has_text or bool(chunk.text)

    def _read_other(self, event: _Event, chunk: Chunk) -> None:
        kind = event.type
        if kind in _REASONING_DELTAS:
            chunk.reasoning += as_text(event.delta)
            self._has_reasoning = True
        elif kind == "response.reasoning_summary_part.added" and self._has_reasoning:
            chunk.reasoning += "\n\n"
        elif event.delta:
            chunk.pending_chars += len(as_text(event.delta))
        elif kind == "response.output_item.done" and event.item:
            self._items.append(event.item)
            chunk.held_chars += len(repr(event.item))
        elif kind in _ENDINGS and event.response:
            self.done = True
            event.response.status = event.response.status or kind.removeprefix("response.")
            self._read_response(event.response, chunk)
        elif kind == "error" or event.error:
            raise reported_failure(event.error or {"code": event.code, "message": event.message})

    def read_whole(self, body: bytes, chunk: Chunk) -> None:
        response = _decode_response(body)
        if response.output is None and not response.error:
            raise unreadable(body)
        self._read_response(response, chunk)

    def _read_response(self, response: _Response, chunk: Chunk) -> None:
        if response.usage:
            chunk.tokens = response.usage.tokens()
            chunk.billing = Billing(response.service_tier, response.usage.dollars(), response.model)
        if response.error:
            raise reported_failure(response.error)
        # Some servers leave the items out of the last event, and others send them only there.
        items = max(self._items, response.output or [], key=len)
        self._read_items(items, chunk)
        details = response.incomplete_details
        reason = (details and details.reason) or response.status or "completed"
        if reason == "completed" and any(item.status == "incomplete" for item in items):
            reason = "max_output_tokens"
        end_reply(chunk, "error" if reason == "failed" else reason)

    def _read_items(self, items: list[_Item], chunk: Chunk) -> None:
        messages = [item for item in items if item.type == "message"]
        if not (self._has_text or chunk.text):
            chunk.text = "".join(map(_text_in, messages))
        if any(item.phase == "commentary" for item in messages):
            chunk.answer = "".join(_text_in(m) for m in messages if m.phase != "commentary")
        chunk.refusal = "".join(part.refusal or "" for m in messages for part in m.content or ())
        for index, item in enumerate(items):
            if item.type == "function_call":
                chunk.calls.append(CallPart(index, "", item.name or "", as_text(item.arguments)))
            elif item.type == "reasoning" and not self._has_reasoning:
                chunk.reasoning += "\n\n".join(_texts(item.content or item.summary))
        if chunk.calls and (layout := _layout(items)):
            chunk.extras.append({"items": layout})


def _texts(parts: list[_Part] | None) -> list[str]:
    return [part.text or "" for part in parts or ()]


def _text_in(message: _Item) -> str:
    return "".join(_texts(message.content))


def _layout(items: list[_Item]) -> list[Json]:
    """What it takes to send a turn back as it came. The text and the calls are in the message."""
    # The provider stores nothing, so reasoning that is neither shown nor sealed cannot go back.
    thoughts = [item for item in items if item.type == "reasoning"]
    has_reasoning = bool(thoughts) and all(i.encrypted_content or i.content for i in thoughts)
    layout: list[Json] = []
    for item in items:
        # An item with the provider's id is refused without the reasoning that came before it.
        kept: Json = {"type": item.type, "id": (has_reasoning and item.id) or ""}
        if item.type == "message":
            layout.append(kept | {"phase": item.phase or "", "chars": len(_text_in(item))})
        elif item.type == "function_call":
            layout.append(kept)
        elif item.type == "reasoning" and has_reasoning:
            kept["encrypted_content"] = item.encrypted_content or ""
            layout.append(kept | {"summary": _texts(item.summary), "content": _texts(item.content)})
    return layout if has_reasoning or any(item.phase for item in items) else []
