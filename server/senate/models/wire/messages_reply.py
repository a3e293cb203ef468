"""A reply in the shape of Anthropic's Messages API."""

from typing import Any

import msgspec

from senate.models.failures import reported_failure
from senate.models.seam import CallPart, Chunk, Tokens
from senate.models.text import to_json
from senate.models.wire.decoding import Decoder, unreadable
from senate.models.wire.finishes import end_reply


class _StopDetails(msgspec.Struct, gc=False):
    explanation: str | None = None


class _Block(msgspec.Struct, gc=False):
    """A content block, or a change to one or to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _OutputDetails(msgspec.Struct, gc=False):
    thinking_tokens: int | None = None


class _Usage(msgspec.Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None


class _Message(msgspec.Struct, gc=False):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: _Usage | None = None
    error: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Block | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


_decode_events = Decoder(_Event).decode_all
_decode_message = Decoder(_Message).decode


class MessagesReader:
    def __init__(self) -> None:
        self.done = False
        self._usage = _Usage()
        # Blocks come one after another. This is the open one, and its thinking so far.
        self._block = _Block()
        self._thinking: list[str] = []

    def read_events(self, events: list[bytes], chunk: Chunk) -> None:
        for event in _decode_events(events):
            if event.delta is not None and event.delta.text is not None:
                chunk.text += event.delta.text
            else:
                self._read_other(event, chunk)

    def _read_other(self, event: _Event, chunk: Chunk) -> None:
        delta = event.delta
        if event.error:
            raise reported_failure(event.error)
        if event.type == "content_block_delta" and delta:
            self._extend(event.index, delta, chunk)
        elif event.content_block:
            self._open(event.index, event.content_block, chunk)
        elif event.type == "content_block_stop":
            self._close(event.index, chunk)
        elif event.type == "message_stop":
            self.done = True
            chunk.finish = chunk.finish or "stop"
        elif event.message and event.message.usage:
            # The count of output in the opening event is a placeholder.
            self._count(msgspec.structs.replace(event.message.usage, output_tokens=None), chunk)
        else:
            self._count(event.usage, chunk)
            if delta and delta.stop_reason:
                _end(delta, chunk)

    def read_whole(self, body: bytes, chunk: Chunk) -> None:
        message = _decode_message(body)
        if message.error:
            raise reported_failure(message.error)
        if message.content is None:
            raise unreadable(body)
        for index, block in enumerate(message.content):
            self._open(index, block, chunk)
            self._close(index, chunk)
        self._count(message.usage, chunk)
        _end(message, chunk)

    def _open(self, index: int, block: _Block, chunk: Chunk) -> None:
        self._block, self._thinking = block, []
        if block.type == "text":
            chunk.text += block.text or ""
        elif block.type == "tool_use":
            arguments = to_json(block.input) if block.input else ""
            chunk.calls.append(CallPart(index, name=block.name or "", arguments=arguments))
        else:
            self._extend(index, block, chunk)

    def _extend(self, index: int, delta: _Block, chunk: Chunk) -> None:
        if delta.thinking:
            self._thinking.append(delta.thinking)
            chunk.reasoning += delta.thinking
        if delta.signature:
            self._block.signature = delta.signature
        if delta.partial_json and self._block.type == "tool_use":
            chunk.calls.append(CallPart(index, arguments=delta.partial_json))

    def _close(self, index: int, chunk: Chunk) -> None:
        block, self._block = self._block, _Block()
        if block.type == "thinking":
            kept = {"thinking": "".join(self._thinking), "signature": block.signature or ""}
        elif block.type == "redacted_thinking":
            kept = {"data": block.data or ""}
        else:
            return
        chunk.extras.append({"thinking_blocks": [{"type": block.type} | kept], "places": [index]})

    def _count(self, update: _Usage | None, chunk: Chunk) -> None:
        """Each figure is a total, and a later report may leave out those that have not changed."""
        if update is None:
            return
        usage = self._usage
        for name in usage.__struct_fields__:
            if figure := getattr(update, name):
                setattr(usage, name, figure)
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        thinking = usage.output_tokens_details and usage.output_tokens_details.thinking_tokens
        # Anthropic's input_tokens leaves out what was cached.
        input_ = (usage.input_tokens or 0) + read + written
        chunk.tokens = Tokens(input_, usage.output_tokens or 0, read, written, thinking or 0)


def _end(ending: _Block | _Message, chunk: Chunk) -> None:
    details = ending.stop_details
    end_reply(chunk, ending.stop_reason or "end_turn", details.explanation if details else None)
