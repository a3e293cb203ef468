"""Finds a model's quota from its 429s, with nothing configured.

A 429 does not say which kind of quota was met, so two controls answer it. `Spacing` finds a quota
on the rate. The *ceiling* tests for one on the calls in flight: it drops to those that were
accepted, and a call may then start only as another ends, or as a *probe*, which is sent after a
pause.

- If the probe is refused, the ceiling stands, and the next pause is longer.
- If it is not, the ceiling goes.
- If a call under the ceiling is refused, it was wrong. Only probes are sent until one passes.

A provider refuses at once and answers slowly, so a try counts as accepted unless it is refused.
"""

import math
from collections import OrderedDict

import msgspec

from senate.models.spacing import Spacing

# A quota counted by the minute has renewed by then. Longer silence is an outage, not a quota.
QUOTA_PERIOD = 65.0
# A pause is this share of the wait so far, so that little of the quota lies unused. It doubles
# while it is under the same share of a recent long wait.
_PATIENCE = 0.1
_FIRST_LONG_WAIT = 0.5
# What remains of a long wait with each shorter one that follows.
_MEMORY = 0.9
_SHORTEST_PAUSE_IN_GAPS = 1 / 16
LONGEST_PAUSE = 4.0
# A probe has passed once it has been out for some trips, each as long as the last 429 took. An
# older ceiling asks for more, as a probe may only have taken the place of a call that was ending.
_FEWEST_TRIPS, _MOST_TRIPS = 1.5, 4
# Seconds on top of the most trips, for calls that end together and are replaced one by one.
_LAG = 0.02


class Ticket(msgspec.Struct):
    """One try."""

    number: int
    time: float
    gap: float
    # How often its call has been refused before.
    refusals: int = 0


class Throttle:
    def __init__(self) -> None:
        self.answers = 0
        self.answer_time = -math.inf
        # At the latest 429, a much older try was still open, and so had probably been accepted.
        self.is_serving = False
        self._tries = 0
        # By number, oldest first: when each try that is in flight started.
        self._open: OrderedDict[int, float] = OrderedDict()
        self.forget()

    def forget(self) -> None:
        # None until the first 429.
        self._spacing: Spacing | None = None
        self._ceiling = math.inf
        # Since when the ceiling has stood, or nothing has been accepted.
        self._since = 0.0
        # When a probe may start; or, while one is out, when it has passed.
        self._probe_time = self._probe_seconds = 0.0
        self._probing = False
        self._last_refused, self._refusal_time = self._tries, 0.0
        self._long_wait = _FIRST_LONG_WAIT

    @property
    def is_active(self) -> bool:
        return self._spacing is not None

    def delay(self, now: float) -> float:
        """Seconds until another call may start, unless one ends first."""
        if self._spacing is None:
            return 0
        if len(self._open) < self._ceiling + self._probing:
            return self._spacing.next_start - now
        return max(self._spacing.next_start, self._probe_time) - now

    def started(self, now: float) -> Ticket:
        gap = 0.0
        if self._spacing is not None:
            if self._probing and now >= self._probe_time:
                self._ceiling, self._probing = math.inf, False
            elif not self._probing and len(self._open) >= self._ceiling:
                self._probing, self._probe_time = True, now + self._probe_seconds
            self._spacing.started(now, now - self._refusal_time)
            gap = self._spacing.gap
        self._tries += 1
        self._open[self._tries] = now
        return Ticket(self._tries, now, gap)

    def ended(self, ticket: Ticket) -> None:
        """For every try, before `answered` or `limited`."""
        del self._open[ticket.number]

    def answered(self, now: float) -> None:
        self.answers += 1
        self.answer_time = now

    def limited(self, now: float, ticket: Ticket, retry_after: float | None) -> None:
        trip = now - ticket.time
        self.is_serving = next(iter(self._open.values()), now) < ticket.time - 2 * trip
        if not self._open and now - self.answer_time > QUOTA_PERIOD:
            self.forget()  # Each call now uses up its own retries, and none waits for another's.
            return
        if self._spacing is None:
            self._spacing = Spacing()
            self._since = self._refusal_time = now
        self._spacing.refused(was_latest=ticket.number == self._tries, before=ticket.refusals)
        if ticket.time < self._refusal_time:
            # It was sent before the last 429 came, and is part of the same overshoot.
            self._ceiling = min(self._ceiling, len(self._open))
            self._spacing.widen(ticket.gap)
        else:
            self._judge(now, self._spacing, ticket)
        self._last_refused = max(self._last_refused, ticket.number)
        self._plan_probe(now, self._spacing.gap, trip, retry_after or 0)

    def _judge(self, now: float, spacing: Spacing, ticket: Ticket) -> None:
        accepted = ticket.number - self._last_refused - 1
        ceiling_stands = self._probing and self._ceiling > 0
        if accepted > 0 and not ceiling_stands:
            wait, self._since = self._refusal_time - self._since, now
            self._long_wait = max(wait, self._long_wait * _MEMORY)
            spacing.widen(spacing.gap, lost_per_call=wait / accepted)
        if self._ceiling == math.inf:
            self._ceiling = len(self._open)
        elif not self._probing:
            self._ceiling = 0
        self._refusal_time = now

    def _plan_probe(self, now: float, gap: float, trip: float, retry_after: float) -> None:
        age = now - self._since
        pause = max(age * _PATIENCE, min(age, self._long_wait * _PATIENCE))
        # Under a ceiling, calls go on during the pause.
        pause = min(pause, QUOTA_PERIOD if self._ceiling else LONGEST_PAUSE)
        pause = max(pause, gap * _SHORTEST_PAUSE_IN_GAPS)
        # A lone 429 may concern its call alone. Retry-After is rounded up to a second, which may be
        # the quota's whole period.
        if age:
            pause = max(pause, min(retry_after, QUOTA_PERIOD) - 1)
        self._probing, self._probe_time = False, now + pause
        proof = max(pause if self._ceiling else 0, trip * _FEWEST_TRIPS)
        # Most lone 429s are near misses, and waiting to see how the probe fares would waste starts.
        self._probe_seconds = min(proof, trip * _MOST_TRIPS + _LAG) if age else 0
