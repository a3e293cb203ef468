"""What a provider's error means: its reason, its remedy, and whether to try again."""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from senate import v1 as pb
from senate.errors import Reason, SenateError
from senate.models.text import parse_json

# More of a provider's words than any message keeps.
MAX_QUOTED_CHARS = 4000
_TRY_LATER = "Try later, or add fallback_models."

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|ContextWindowExceeded|(prompt|input) is too long"
    r"|maximum (prompt|sequence|model) length|exceeds the maximum number of tokens"
    r"|sequence length is greater"
    r"|reduce the length of the messages|request_too_large",
    re.IGNORECASE,
)
# Not "exceeded your current quota", which Gemini also says of a passing rate limit.
_NO_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credit|funds)|credit balance|billing_hard_limit"
    r"|credits are depleted|used all available credits",
    re.IGNORECASE,
)
# These come with status 429 or 400, and hold until someone raises the cap or the month ends.
_SPEND_CAP = re.compile(
    r"spend(ing)?[ _](limit|cap)|reached your .{0,30}usage limits|usage_limit_(reached|exceeded)"
    r"|budget[ _](has been )?exceeded|blocked_api_access",
    re.IGNORECASE,
)
# Rate limits that no short wait lifts: a day's quota, none at all, or less than one request needs.
_LASTING_LIMIT = re.compile(r"RequestsPerDay|limit: 0\b|Request too large for")
# The provider could not parse what its own model wrote.
_BAD_GENERATION = re.compile("tool_use_failed|json_validate_failed|output_parse_failed")
_FILTERED = re.compile(
    r"content[ _]?(filter|policy|management policy)|(bio|misalignment)_policy", re.IGNORECASE
)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
# For an error inside a 200 reply, which has a name in place of a status.
_STATUS_BY_NAME = {
    "rate_limit": 429,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found": 404,
    "invalid_": 400,
    "_policy": 400,
    "context_length_exceeded": 400,
}


class ProviderError(SenateError):
    """One try failed. Its text may quote a key, so it never leaves this package as it is."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        remedy: str = "",
        *,
        declined: bool = False,
        status: int | None = None,
        may_retry: bool | None = None,
        retry_after: float | None = None,
        ask_again: bool = False,
    ) -> None:
        super().__init__(message[:MAX_QUOTED_CHARS])
        self.reason = reason
        self.remedy = remedy
        # The provider turned the request down or never got it, so there is nothing to pay.
        self.declined = declined
        self.status = status
        # Whether the same request could succeed later, where the reason alone does not tell.
        self.may_retry = may_retry
        self.retry_after = retry_after
        # The model made a mistake that it may not make twice, so there is no need to wait.
        self.ask_again = ask_again


class BrokenReplyError(ProviderError):
    """The reply stalled, broke off or turned to garbage. Harmless once it has finished."""

    def __init__(self, message: str, remedy: str = _TRY_LATER) -> None:
        super().__init__(pb.ERROR_REASON_PROVIDER_UNAVAILABLE, message, remedy)


def unreachable(cause: str) -> ProviderError:
    return ProviderError(
        pb.ERROR_REASON_PROVIDER_UNAVAILABLE,
        f"cannot connect: {cause}",
        "Check the provider's base_url and the network.",
        declined=True,
    )


def too_large(what: str, most_bytes: int) -> ProviderError:
    return ProviderError(
        pb.ERROR_REASON_OUTPUT_TOO_LARGE,
        f"{what} is over {most_bytes >> 20} MiB",
        "Set max_tokens, or ask for less.",
    )


def http_failure(status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    try:
        error = parse_json(body.encode(errors="replace"))
    except ValueError:
        error = None
    body = body[:MAX_QUOTED_CHARS]
    said = _message_in(error) or " ".join(body.split()) or "no message"
    failure = _failure(status, f"HTTP {status}: {said}", body)
    failure.retry_after = _retry_after(headers, body)
    # OpenAI's and Anthropic's own SDKs obey this header.
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        failure.may_retry = advice == "true"
    return failure


def reported_failure(error: Any) -> ProviderError:
    """For an error object that came with status 200."""
    whole = str(error)[:MAX_QUOTED_CHARS]
    code = str(error.get("status_code") or error.get("code")) if isinstance(error, dict) else ""
    named = (status for name, status in _STATUS_BY_NAME.items() if name in whole)
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else next(named, 500)
    return _failure(status, _message_in(error) or whole, whole)


def _failure(status: int, message: str, whole: str) -> ProviderError:
    if status == 400 and _BAD_GENERATION.search(whole):
        remedy = "Simplify the schemas, or use another model."
        return ProviderError(pb.ERROR_REASON_PROVIDER_REJECTED, message, remedy, ask_again=True)
    reason, remedy = _diagnose(status, whole)
    may_retry = False if status == 429 and _LASTING_LIMIT.search(whole) else None
    return ProviderError(reason, message, remedy, declined=True, status=status, may_retry=may_retry)


def _diagnose(status: int, text: str) -> tuple[Reason, str]:
    if _SPEND_CAP.search(text):
        remedy = "Raise the spending limit of the provider's account, or wait until it renews."
        return pb.ERROR_REASON_PROVIDER_ACCESS_DENIED, remedy
    if status == 402 or _NO_CREDIT.search(text):
        return pb.ERROR_REASON_PROVIDER_ACCESS_DENIED, "Add credit to the provider's account."
    if status in (401, 403) or "API_KEY_INVALID" in text:
        return pb.ERROR_REASON_PROVIDER_ACCESS_DENIED, "Check the provider's key and its rights."
    if status == 429:
        remedy = "Try later, raise the account's quota, or add fallback_models."
        return pb.ERROR_REASON_PROVIDER_RATE_LIMITED, remedy
    if status == 413 or _OVERFLOW.search(text):
        remedy = "Shorten the input, lower max_tokens, or use a model with a larger context."
        return pb.ERROR_REASON_CONTEXT_OVERFLOW, remedy
    if status in (408, 409) or status >= 500:
        return pb.ERROR_REASON_PROVIDER_UNAVAILABLE, _TRY_LATER
    if _FILTERED.search(text):
        return pb.ERROR_REASON_REPLY_REFUSED, "Reword the prompt, or use another model."
    if status < 400:
        remedy = "Redirects are not followed: set base_url to the final address."
        return pb.ERROR_REASON_PROVIDER_REJECTED, remedy
    if status == 404:
        return pb.ERROR_REASON_PROVIDER_REJECTED, "Check the model's name and the base_url."
    return pb.ERROR_REASON_PROVIDER_REJECTED, "Check the agent's settings against the model's."


def _message_in(error: Any) -> str:
    while not isinstance(error, str):
        if isinstance(error, list) and error:
            error = error[0]
        elif isinstance(error, dict):
            if upstream := _upstream_message(error.get("metadata")):
                return upstream
            error = error.get("message") or error.get("error") or error.get("detail")
        else:
            return ""
    return error


def _upstream_message(metadata: Any) -> str:
    """OpenRouter says only "Provider returned error", and puts the provider's words here."""
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return ""
    said = raw if isinstance(raw, str) else ""
    with suppress(ValueError, RecursionError):
        said = _message_in(parse_json(said.encode(errors="replace")) if said else raw) or said
    name = metadata.get("provider_name")
    return f"{name}: {said}" if said and isinstance(name, str) else said


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif told := headers.get("retry-after"):
            seconds = _seconds_until(told) if ":" in told else float(told)
        elif found := _RETRY_DELAY.search(body):
            seconds = float(found[1])
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _seconds_until(date: str) -> float:
    return email.utils.parsedate_to_datetime(date).timestamp() - time.time()
