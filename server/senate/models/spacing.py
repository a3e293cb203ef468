"""The gap between starts that keeps a model's calls within a quota on their rate.

The gap narrows with each call that waited for it, and widens with each run of 429s. The two steps
balance just past the quota, with a run about every twenty calls.
"""

import math

# Timers fire late, and a start may make up this much.
_CATCH_UP = 0.002
_FIRST_GAP, _NARROWEST, _WIDEST = 0.0005, 0.0001, 60
_WIDENING = 0.05
# The step down grows by itself again over this many calls, to catch up with a quota that has risen.
_NARROWING, _HASTENING_CALLS, _MOST_NARROWING = 0.002, 60, 0.1
# Some 429s come at any load, and must not widen the gap without end. A rate that is well over a
# quota has most tries refused, so under this share all widenings together stay within the drift.
_FEW_429S, _AVERAGED_TRIES, _MOST_DRIFT = 0.45, 48, 1.25


class Spacing:
    def __init__(self) -> None:
        self.gap = _FIRST_GAP
        self.next_start = -math.inf
        self._calm_starts = 0
        self._share_refused = 0.0
        self._widest: float = _WIDEST

    def started(self, now: float) -> None:
        self._calm_starts += 1
        self._share_refused *= 1 - 1 / _AVERAGED_TRIES
        if now < self.next_start + self.gap / 2 + _CATCH_UP:
            step = _NARROWING * (1 + self._calm_starts / _HASTENING_CALLS)
            self.gap = max(self.gap * (1 - min(step, _MOST_NARROWING)), _NARROWEST)
        self.next_start = max(self.next_start, now - _CATCH_UP) + self.gap

    def refused(self, *, was_latest: bool) -> None:
        self._calm_starts = 0
        self._share_refused += 1 / _AVERAGED_TRIES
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
