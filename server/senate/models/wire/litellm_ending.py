"""Reads from a provider's own bytes what litellm leaves out of a reply.

litellm turns every reason for stopping that it does not know into "stop", and with it a tool call
that the provider could not finish. It also drops the tier of Bedrock's streams.
"""

import re
from contextvars import ContextVar

from senate.models.seam import Chunk, Json
from senate.models.text import parse_json
from senate.models.wire.finishes import finish_for

_REASON_KEYS = ("stopReason", "stop_reason", "finishReason", "finish_reason")
# In a stream the model's own words are inside strings, where their quotes are escaped, or else in
# Gemini's arguments, which come before the reason. So the last match is the provider's.
_REASON = re.compile(rb'"(?:stopReason|finishReason|finish_reason)"\s*:\s*"([^"\\]+)"')
_CLAUDES_REASON = re.compile(rb'"delta"\s*:\s*\{[^{}]*"stop_reason"\s*:\s*"(\w+)"')
_BEDROCKS_TIER = re.compile(rb'"serviceTier"\s*:\s*\{\s*"type"\s*:\s*"(\w+)"')
_TAIL_BYTES = 64 << 10


class Ending:
    """The end of one reply, as the provider sent it."""

    def __init__(self) -> None:
        self._tail = bytearray()
        self._whole: Json = {}

    def hear_stream(self, received: bytes) -> None:
        self._tail += received
        del self._tail[:-_TAIL_BYTES]

    def hear_log(self, details: Json) -> None:
        """For litellm's `logger_fn`, which is shown the body of a reply that is not streamed."""
        body = details.get("original_response")
        if isinstance(body, str) and body.lstrip().startswith("{"):
            body = parse_json(body.encode(errors="replace"))
        if isinstance(body, dict):
            self._whole = body

    def restore(self, chunk: Chunk) -> None:
        if chunk.finish and (reason := self._reason()):
            finish = finish_for(reason)
            # litellm rightly makes a stop of a call to the tool with which it enforces a schema.
            if finish not in ("stop", "tools"):
                chunk.finish, chunk.finish_reason = finish, reason
        if chunk.billing and (tiers := _BEDROCKS_TIER.findall(self._tail)):
            chunk.billing = chunk.billing._replace(tier=tiers[-1].decode())

    def _reason(self) -> str:
        whole = self._whole
        answers = whole.get("choices") or whole.get("candidates")
        if isinstance(answers, list) and answers and isinstance(answers[0], dict):
            whole = answers[0]
        said = [whole[key] for key in _REASON_KEYS if isinstance(whole.get(key), str)]
        streamed = _REASON.findall(self._tail) or _CLAUDES_REASON.findall(self._tail)
        said += (reason.decode(errors="replace") for reason in streamed)
        return str(said[-1]) if said else ""


# The reply that this task is waiting for. litellm's HTTP client has no other way to find it.
awaited: ContextVar[Ending | None] = ContextVar("awaited", default=None)
