"""Whether, when and how to try the same model again. No other layer retries."""

import asyncio
import random

from msgspec.structs import replace

from senate import v1 as pb
from senate.config import Provider
from senate.models.call import Prompt
from senate.models.failures import ProviderError
from senate.models.throttle import LONGEST_PAUSE, QUOTA_PERIOD, Throttle

FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8.0
_LONGEST_RETRY_AFTER = 120.0
# A 429 that only means "not your turn" is not counted as a retry, up to this many times.
_MOST_TURNS_MISSED = 60
# The waits between them grow, so that a call with no others to take turns with outlasts a minute.
_FIRST_TURN_WAIT, _TURN_WAIT_GROWTH = 0.005, 1.4
# Others' answers do not show that there is room for a call this often refused. It may be larger.
_MOST_EARLY_RETURNS = 3
# A model that answered this often and then stopped has a quota. It is not simply refusing us.
_ANSWERS_THAT_SHOW_A_QUOTA = 3
# Gateways commonly drop a connection that has been silent for about a minute.
_LONG_SILENCE = 55.0
# Each of these tries is paid for in full.
_MOST_ASKED_AGAIN = 2
_GO_ON = (
    pb.Message(role=pb.ROLE_ASSISTANT, text="(no reply)"),
    pb.Message(role=pb.ROLE_USER, text="Your reply was empty. Call a tool, or give your answer."),
)


class Retries:
    """Follows the tries of one call on one model."""

    def __init__(self, settings: Provider, throttle: Throttle, *, has_fallback: bool) -> None:
        self._settings = settings
        self._throttle = throttle
        self._has_fallback = has_fallback
        self._answers_seen = throttle.answers
        self._retries = self._asked_again = 0
        self._turns_missed = self.refusals = 0
        # The latest wait may end once the model has answered a call that was sent during it.
        self.may_return_early = False

    def wait(self, failure: ProviderError) -> float | None:
        """Seconds to wait before the next try, or None to give this model up."""
        limited = failure.reason == pb.ERROR_REASON_PROVIDER_RATE_LIMITED
        self.refusals += limited
        self.may_return_early = limited and self.refusals <= _MOST_EARLY_RETURNS
        if failure.ask_again:
            self._asked_again += 1
            most = min(_MOST_ASKED_AGAIN, self._settings.max_retries)
            return 0 if self._asked_again <= most else None
        is_passing = limited or failure.reason == pb.ERROR_REASON_PROVIDER_UNAVAILABLE
        if not (is_passing if failure.may_retry is None else failure.may_retry):
            return None
        if not self._settings.max_retries or (failure.retry_after or 0) > _LONGEST_RETRY_AFTER:
            return None
        if limited and self._turns_missed < _MOST_TURNS_MISSED and self._is_quota_at_work(failure):
            self._turns_missed += 1
            # The throttle knows better than a back-off when there is room again.
            brief = _FIRST_TURN_WAIT * _TURN_WAIT_GROWTH**self._turns_missed
            return failure.retry_after or min(brief, LONGEST_PAUSE)
        if self._retries >= self._settings.max_retries:
            return None
        self._retries += 1
        if failure.retry_after is not None:
            return failure.retry_after
        doubled = FIRST_BACKOFF * 2.0 ** min(self._retries - 1, 20)
        return min(doubled, _LONGEST_BACKOFF) * random.uniform(0.5, 1)

    def _is_quota_at_work(self, failure: ProviderError) -> bool:
        throttle = self._throttle
        seen, self._answers_seen = self._answers_seen, throttle.answers
        if throttle.answers > seen or (throttle.is_serving and not self._has_fallback):
            return True
        # With no word of how long to wait, sit out the minute unless there is somewhere else to go.
        return (
            failure.retry_after is None
            and not self._has_fallback
            and throttle.answers >= _ANSWERS_THAT_SHOW_A_QUOTA
            and asyncio.get_running_loop().time() - throttle.answer_time < QUOTA_PERIOD
        )

    def should_stream(self, failure: ProviderError, seconds: float) -> bool:
        """After a long silence ends badly, a stream tells a slow reply from a dead one."""
        is_long = seconds >= min(_LONG_SILENCE, self._settings.reply_timeout_seconds * 0.9)
        return is_long and failure.reason == pb.ERROR_REASON_PROVIDER_UNAVAILABLE

    def next_prompt(self, prompt: Prompt, failure: ProviderError) -> Prompt:
        """A model that is silent twice would be so again, unless it is told to go on."""
        if failure.reason == pb.ERROR_REASON_REPLY_EMPTY and self._asked_again == _MOST_ASKED_AGAIN:
            return replace(prompt, messages=[*prompt.messages, *_GO_ON])
        return prompt
