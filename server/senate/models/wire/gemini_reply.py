"""A reply in the shape of Gemini's generateContent. Each event of a stream has the same shape."""

from collections.abc import Iterable
from typing import Any

import msgspec

from senate.models.failures import reported_failure
from senate.models.seam import Billing, CallPart, Chunk, Tokens
from senate.models.state import signed_call
from senate.models.wire.decoding import Decoder, as_text, unreadable
from senate.models.wire.finishes import end_reply
from senate.models.wire.gemini_request import tool_name


class _Call(msgspec.Struct, gc=False):
    name: str | None = None
    args: Any = None


class _Part(msgspec.Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(msgspec.Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(msgspec.Struct, rename="camel", gc=False):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class _Feedback(msgspec.Struct, rename="camel", gc=False):
    block_reason: str | None = None
    block_reason_message: str | None = None


class _Usage(msgspec.Struct, rename="camel", gc=False):
    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    # Google AI's name for the tier, and Vertex's.
    service_tier: str | None = None
    traffic_type: str | None = None


class _Response(msgspec.Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    model_version: str | None = None
    error: Any = None


_decode_events = Decoder(_Response).decode_all
_decode_response = Decoder(_Response).decode
_decode_list = Decoder(list[_Response]).decode


class GeminiReader:
    __slots__ = ("_calls", "done")

    def __init__(self) -> None:
        # This wire has no last event, and usage may follow the reason for stopping.
        self.done = False
        self._calls = 0

    def read_events(self, events: list[bytes], chunk: Chunk) -> None:
        self._read(_decode_events(events), chunk)

    def read_whole(self, body: bytes, chunk: Chunk) -> None:
        # A gateway that drops the query gets the stream as one JSON array.
        is_list = body.lstrip().startswith(b"[")
        responses = _decode_list(body) if is_list else [_decode_response(body)]
        self._read(responses, chunk)
        if not (chunk.finish or any(response.candidates for response in responses)):
            raise unreadable(body)

    def _read(self, responses: Iterable[_Response], chunk: Chunk) -> None:
        # Every event has the usage so far, so only the latest is worth converting.
        counted = None
        try:
            for response in responses:
                if response.usage_metadata and response.usage_metadata.prompt_token_count:
                    counted = response
                if response.candidates:
                    self._read_candidate(response.candidates[0], chunk)
                elif response.error:
                    raise reported_failure(response.error)
                elif (feedback := response.prompt_feedback) and feedback.block_reason:
                    why = feedback.block_reason_message or feedback.block_reason
                    chunk.finish, chunk.finish_reason = "refused", f"the prompt was blocked: {why}"
        finally:
            if counted and counted.usage_metadata:
                _count(counted.usage_metadata, counted.model_version, chunk)

    def _read_candidate(self, candidate: _Candidate, chunk: Chunk) -> None:
        for part in (candidate.content and candidate.content.parts) or ():
            if part.text:
                if part.thought:
                    chunk.reasoning += part.text
                else:
                    chunk.text += part.text
            elif call := part.function_call:
                name, extras = tool_name(call.name or ""), signed_call(part.thought_signature)
                chunk.calls.append(CallPart(self._calls, "", name, as_text(call.args), extras))
                self._calls += 1
        if candidate.finish_reason:
            end_reply(chunk, candidate.finish_reason, candidate.finish_message)


def _count(usage: _Usage, model: str | None, chunk: Chunk) -> None:
    input_ = usage.prompt_token_count + usage.tool_use_prompt_token_count
    thoughts = usage.thoughts_token_count
    output = usage.candidates_token_count + thoughts
    chunk.tokens = Tokens(input_, output, usage.cached_content_token_count, 0, thoughts)
    chunk.billing = Billing(usage.service_tier or usage.traffic_type, None, model)
