"""The limits that the operator set on a provider."""

import math
from collections import deque

import msgspec

from senate.config import Provider

_MINUTE = 60.0
# Timers fire late. A start may make up this much, or high rates would never be reached.
_CATCH_UP = 0.01


class Charge(msgspec.Struct):
    """The tokens that one call counts for, during the minute after its start."""

    time: float
    tokens: int


class Quotas:
    def __init__(self, settings: Provider) -> None:
        self._slots = settings.max_concurrency or math.inf
        # Requests are spread evenly, because providers enforce a minute's quota by the second.
        rate = settings.requests_per_minute
        self._spacing = (_MINUTE + _CATCH_UP) / rate if rate else 0
        self._next_start = -math.inf
        self._token_limit = settings.tokens_per_minute
        self._charges: deque[Charge] = deque()
        self._charged = 0

    def delay(self, now: float, tokens: int) -> float:
        """Seconds until it is worth asking again, if a call may not start now."""
        if self._slots <= 0:
            return math.inf
        delay = self._next_start - now
        if self._token_limit:
            self._expire(now)
            # A call larger than the whole limit goes alone, rather than never.
            if self._charged and self._charged + tokens > self._token_limit:
                delay = max(delay, self._charges[0].time + _MINUTE - now)
        return delay

    def started(self, now: float, tokens: int) -> Charge:
        self._slots -= 1
        if self._spacing:
            self._next_start = max(self._next_start, now - _CATCH_UP) + self._spacing
        charge = Charge(now, tokens)
        if self._token_limit:
            self._charges.append(charge)
            self._charged += tokens
        return charge

    def ended(self, now: float, charge: Charge, tokens: int) -> None:
        """Replaces the call's expected tokens with those that it used."""
        self._slots += 1
        if self._token_limit:
            self._expire(now)
            if charge.time + _MINUTE > now:
                self._charged += tokens - charge.tokens
                charge.tokens = tokens

    def _expire(self, now: float) -> None:
        while self._charges and self._charges[0].time + _MINUTE <= now:
            self._charged -= self._charges.popleft().tokens
