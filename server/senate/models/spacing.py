"""The gap between starts that keeps a model's calls within a quota on their rate.

The gap narrows with each call that waited for it, and widens with each run of 429s. The two steps
balance just past the quota, with a run about every twenty calls.
"""

import math

# Timers fire late, and a start may make up this much.
_CATCH_UP = 0.002
_FIRST_GAP, _NARROWEST, _WIDEST = 0.0005, 0.0001, 60
_WIDENING, _NARROWING = 0.05, 0.002
# To catch up with a quota that has risen, the narrowing grows by itself again over this many calls.
_HASTENING_CALLS = 60
# After this long without a 429 it is at its most, as a wide gap lets few calls pass.
_LONG_CALM_SECONDS = 300
_MOST_NARROWING = 0.2
# A rate that is well over a quota has more than this share of its tries refused.
_FEW_429S = 0.45
_AVERAGED_TRIES = 48
# No call counts more often, so that a few which are always refused cannot slow the rest.
_MOST_429S_OF_A_CALL = 4
# Some 429s come at any load. While they are few, all widenings together stay within this factor.
_MOST_DRIFT = 1.5


class Spacing:
    def __init__(self) -> None:
        self.gap = _FIRST_GAP
        self.next_start = -math.inf
        self._calm_starts = 0
        self._share_refused = 0.0
        self._widest: float = _WIDEST

    def started(self, now: float, calm_seconds: float) -> None:
        self._calm_starts += 1
        self._share_refused *= 1 - 1 / _AVERAGED_TRIES
        if now < self.next_start + self.gap / 2 + _CATCH_UP:
            step = _NARROWING * (1 + self._calm_starts / _HASTENING_CALLS)
            if step > _MOST_NARROWING or calm_seconds > _LONG_CALM_SECONDS:
                step = _MOST_NARROWING
            self.gap = max(self.gap * (1 - step), _NARROWEST)
        self.next_start = max(self.next_start, now - _CATCH_UP) + self.gap

    def refused(self, *, was_latest: bool, before: int) -> None:
        """`before` is how often the same call had been refused."""
        self._calm_starts = 0
        if before < _MOST_429S_OF_A_CALL:
            self._share_refused += 1 / _AVERAGED_TRIES
        else:
            self._share_refused /= 1 - 1 / _AVERAGED_TRIES  # As if it had never started.
        if self._share_refused > _FEW_429S:
            self._widest = _WIDEST
        if was_latest:
            self.next_start = -math.inf  # It took nothing from the quota.

    def widen(self, gap: float, lost_per_call: float = 0) -> None:
        """Calls that were `gap` apart overran the quota.

        Half of the time that they lost to 429s is added too, within a bound, because an outage or
        a quota that renews once a minute loses much at any gap.
        """
        wider = self.gap + gap * _WIDENING + min(lost_per_call, gap) / 2
        self._widest = min(self._widest, wider * _MOST_DRIFT)
        self.gap = min(wider, self._widest)
