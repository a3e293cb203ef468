"""Builds one try's reply from its chunks, and judges whether it is an answer."""

import time

from senate import v1 as pb
from senate.models import state
from senate.models.call import Meter, Reply
from senate.models.estimates import likely_input, tokens_in
from senate.models.failures import BrokenReplyError, ProviderError, too_large
from senate.models.seam import Billing, Chunk, Finish, Json, Request, Tokens
from senate.models.text import clean, to_json
from senate.models.think_tags import ThinkTags, after_unopened_reasoning
from senate.models.tool_calls import ToolCalls

MAX_REPLY_BYTES = 3 << 20
# Reasoning is no part of most replies, but it is held until the end shows whether it is.
_MAX_HELD_CHARS = 32 << 20
# Keeps sums of a provider's figures within int64.
_MAX_TOKENS = 1 << 40


class _Mender:
    """Cleans text in pieces, where an emoji may come as two halves in two of them."""

    __slots__ = ("_half",)

    def __init__(self) -> None:
        self._half = ""

    def feed(self, text: str) -> str:
        if text.isascii() and not self._half and "\0" not in text:
            return text
        text, self._half = self._half + text, ""
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return clean(text)

    def end(self) -> str:
        return clean(self._half)


class Assembly:
    def __init__(self, request: Request, meter: Meter) -> None:
        self.finish: Finish | None = None
        self.billing: Billing | None = None
        # Keep-alives and empty chunks do not move this.
        self.progress_time = time.monotonic()
        self._request = request
        self._listener = meter if request.prompt.stream else None
        self._text_mender, self._reasoning_mender = _Mender(), _Mender()
        self._tags = ThinkTags()
        self._calls: ToolCalls | None = None
        self._answer: list[str] = []
        self._think: list[str] = []
        self._refusal: list[str] = []
        self._extras: list[Json] = []
        self._reply_chars = 0
        self._held_chars = 0
        self._has_reasoning = False
        self._tokens: Tokens | None = None
        self._unreported_chars = 0
        self._finish_reason = ""
        self._final_answer: str | None = None

    def add(self, chunk: Chunk) -> None:
        written = len(chunk.text) + chunk.pending_chars
        if chunk.reasoning or chunk.calls or chunk.extras or chunk.refusal or chunk.held_chars:
            written += self._add_rest(chunk)
        if written:
            self.progress_time = time.monotonic()
            self._unreported_chars += written
        if chunk.tokens and any(chunk.tokens):
            self._tokens, self.billing = chunk.tokens, chunk.billing or self.billing
            if chunk.tokens.output:
                self._unreported_chars = 0
        if chunk.finish and self.finish in (None, "stop"):
            self.finish, self._finish_reason = chunk.finish, chunk.finish_reason
            self._final_answer = chunk.answer
        if chunk.text:
            self._add_text(self._text_mender.feed(chunk.text))

    def _add_text(self, text: str) -> None:
        if self._tags.phase != "answer":
            self._hold(len(text))
            reasoning, text = self._tags.feed(text)
            self._think.append(reasoning)
            self._add_reasoning(reasoning)
        self._add_answer(text)

    def _add_answer(self, text: str) -> None:
        if text:
            self._grow(len(text))
            self._answer.append(text)
            if self._listener:
                self._listener.text(text)

    def _add_reasoning(self, text: str) -> None:
        if text:
            self._has_reasoning = True
            if self._listener:
                self._listener.reasoning(text)

    def _add_rest(self, chunk: Chunk) -> int:
        """Returns how many characters the model wrote."""
        written = len(chunk.reasoning) + len(chunk.refusal)
        self._hold(written + chunk.held_chars)
        if chunk.reasoning:
            self._add_reasoning(self._reasoning_mender.feed(chunk.reasoning))
        if chunk.refusal:
            self._refusal.append(chunk.refusal)
        if chunk.extras:
            self.progress_time = time.monotonic()
            self._hold(len(to_json(chunk.extras)))
            self._extras += chunk.extras
        for part in chunk.calls:
            self._hold(len(part.id) + len(part.name) + len(to_json(part.extras)) + 16)
            self._grow(len(part.arguments))
            written += len(part.name) + len(part.arguments)
            self._calls = self._calls or ToolCalls()
            self._calls.add(part)
        return written

    def _grow(self, chars: int) -> None:
        self._reply_chars += chars
        if self._reply_chars > MAX_REPLY_BYTES:
            raise too_large("the reply", MAX_REPLY_BYTES)

    def _hold(self, chars: int) -> None:
        self._held_chars += chars
        if self._held_chars > _MAX_HELD_CHARS:
            raise too_large("the reply with its reasoning", _MAX_HELD_CHARS)

    def usage(self, *, declined: bool = False) -> pb.Usage:
        """What the provider reported, and an estimate of whatever it did not."""
        usage = pb.Usage(model_calls=1)
        if tokens := self._tokens:
            if min(tokens) < 0 or max(tokens) > _MAX_TOKENS:
                tokens = Tokens(*(min(max(count, 0), _MAX_TOKENS) for count in tokens))
            usage.input_tokens, usage.output_tokens = tokens.input, tokens.output
            usage.cache_read_tokens = tokens.cache_read
            usage.cache_write_tokens = tokens.cache_write
            usage.reasoning_tokens = tokens.reasoning
            if self.finish or not self._unreported_chars:
                return usage
        elif declined and not self._unreported_chars:
            return usage
        prompt = self._request.prompt
        output = usage.output_tokens + tokens_in(self._unreported_chars)
        usage.input_tokens = usage.input_tokens or likely_input(prompt)
        usage.output_tokens = min(output, prompt.max_tokens or output)
        usage.estimated = True
        return usage

    def reply(self) -> Reply:
        """Call once, after the last chunk. Raises `ProviderError` unless there is an answer."""
        if self.finish is None:
            raise BrokenReplyError("the reply ended before the model had finished")
        if half := self._text_mender.end():
            self._add_text(half)
        reasoning, text = self._tags.end()
        self._add_reasoning(reasoning)
        self._add_answer(text)
        text = after_unopened_reasoning("".join(self._answer))
        truncated = self.finish == "length"
        # Calls in a reply that was cut off may be cut off themselves, so none of them runs.
        calls, extras = self._calls.finish() if self._calls and not truncated else ([], [])
        if self._final_answer is not None and not calls:
            # A remark alone, such as "I'll refund that now.", promises a call that never came.
            is_promise = self._request.prompt.tools and not truncated
            text = clean(self._final_answer) or ("" if is_promise else text)
        self._check_finish(has_calls=bool(calls))
        self._check_answer(text, has_calls=bool(calls))

        message = pb.Message(role=pb.ROLE_ASSISTANT, text=text)
        size = len(text.encode())
        request = self._request
        # DeepSeek wants the reasoning of a tool loop's last reply too.
        if calls or (request.profile.demands_reasoning_content and request.prompt.tools):
            message.tool_calls.extend(calls)
            message.provider_state = state.remember(
                request.name, self._extras, extras, "".join(self._think)
            )
            size = message.ByteSize()
        if size > MAX_REPLY_BYTES:
            raise too_large("the reply", MAX_REPLY_BYTES)
        return Reply(message, truncated)

    def _check_finish(self, *, has_calls: bool) -> None:
        """Only a reason for stopping that is known to be good lets a reply count."""
        finish, why = self.finish, self._finish_reason
        if finish == "refused" or self._refusal:
            said = "".join(self._refusal)
            raise ProviderError(
                pb.ERROR_REASON_REPLY_REFUSED,
                f"the model refused: {said}"
                if said
                else f"a refusal or content filter ended the reply ({why})",
                "Reword the prompt, or use another model.",
            )
        if finish == "failed":
            raise BrokenReplyError(f"the provider gave up on the reply ({why})")
        if finish == "malformed" or (finish == "tools" and not has_calls):
            raise ProviderError(
                pb.ERROR_REASON_PROVIDER_UNAVAILABLE,
                f"the model wrote a tool call or an answer that the provider could not use ({why})",
                "Simplify the schemas, or use another model.",
                ask_again=True,
            )
        if finish == "unknown":
            raise ProviderError(
                pb.ERROR_REASON_PROVIDER_UNAVAILABLE,
                f"the reply ended for a reason that is not known to be good ({why})",
                "See what the provider's documentation says of it, or use another model.",
                may_retry=False,
            )

    def _check_answer(self, text: str, *, has_calls: bool) -> None:
        is_empty = not has_calls and (not text or text.isspace())
        if self.finish == "length" and not self._request.prompt.allow_truncation:
            where = (
                " while the model was still reasoning" if is_empty and self._has_reasoning else ""
            )
            raise ProviderError(
                pb.ERROR_REASON_REPLY_TRUNCATED,
                f"the token limit cut the reply off{where}",
                "Raise max_tokens." if is_empty else "Raise max_tokens, or set allow_truncation.",
            )
        if is_empty:
            raise ProviderError(
                pb.ERROR_REASON_REPLY_EMPTY,
                "the reply has reasoning but no answer"
                if self._has_reasoning
                else "the reply is empty",
                "Raise max_tokens, reword the prompt, or use another model.",
                # Models now and then fall silent after a tool's result, or lose a call.
                ask_again=self.finish != "length" and bool(self._request.prompt.tools),
            )
