"""Decides when each call to a provider may start. Owners that wait take turns."""

import asyncio
import math
from collections import OrderedDict, deque

import msgspec

from senate import v1 as pb
from senate.config import Provider
from senate.models.failures import ProviderError
from senate.models.quotas import Charge, Quotas
from senate.models.throttle import Throttle, Ticket

# Timers are no finer than this.
_TICK = 0.001


class Slot(msgspec.Struct):
    lane: "Lane"
    charge: Charge
    ticket: Ticket


class Lane:
    """The calls to one model. Providers set their quotas by model, so each has its own throttle."""

    def __init__(self) -> None:
        self.throttle = Throttle()
        # By owner, next first: each waiting call, and the tokens that it expects to use.
        self.waiting: OrderedDict[str, OrderedDict[asyncio.Future[Slot], int]] = OrderedDict()
        self._calls = 0
        # The refused calls that are sitting out, oldest first, each with the time that it began to.
        self._benched: deque[tuple[float, asyncio.Future[None]]] = deque()

    def __enter__(self) -> None:
        """Spans a call with all its tries."""
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1
        if not self._calls and self.throttle.is_active:
            # One burst's 429s should not slow the next, which may come hours later.
            self.throttle.forget()

    async def sit_out(self, seconds: float) -> None:
        """Wait after a 429, until a call that starts from now on shows that there is room again."""
        loop = asyncio.get_running_loop()
        while self._benched and self._benched[0][1].done():
            self._benched.popleft()
        self._benched.append((loop.time(), recalled := loop.create_future()))
        try:
            await asyncio.wait([recalled], timeout=seconds)
        finally:
            recalled.cancel()

    def recall(self, start: float) -> None:
        """A call that started then has been answered."""
        while self._benched and self._benched[0][0] <= start:
            if not (recalled := self._benched.popleft()[1]).done():
                recalled.set_result(None)


class Pacer:
    """One for each provider. With no limit reached, a call passes without yielding."""

    def __init__(self, settings: Provider) -> None:
        self._quotas = Quotas(settings)
        self._busy: dict[Lane, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, lane: Lane, owner: str, tokens: int) -> Slot:
        """Waits for a slot, which must be released. If cancelled, it holds none."""
        loop = asyncio.get_running_loop()
        now = loop.time()
        if not self._busy and self._delay(lane, now, tokens) <= 0:
            return self._start(lane, now, tokens)
        turn: asyncio.Future[Slot] = loop.create_future()
        lane.waiting.setdefault(owner, OrderedDict())[turn] = tokens
        self._busy[lane] = None
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._leave(lane, owner, turn)
                self._admit()
            else:
                self.release(turn.result(), tokens=0)
            raise

    def release(
        self,
        slot: Slot,
        tokens: int,
        *,
        answered: bool = False,
        failure: ProviderError | None = None,
    ) -> None:
        now = asyncio.get_running_loop().time()
        throttle = slot.lane.throttle
        self._quotas.ended(now, slot.charge, tokens)
        throttle.ended(slot.ticket)
        if answered:
            throttle.answered(now)
            slot.lane.recall(slot.ticket.time)
        elif failure and failure.reason == pb.ERROR_REASON_PROVIDER_RATE_LIMITED:
            throttle.limited(now, slot.ticket, failure.retry_after)
        if self._busy:
            self._admit()

    def _delay(self, lane: Lane, now: float, tokens: int) -> float:
        return max(self._quotas.delay(now, tokens), lane.throttle.delay(now))

    def _start(self, lane: Lane, now: float, tokens: int) -> Slot:
        return Slot(lane, self._quotas.started(now, tokens), lane.throttle.started(now))

    def _admit(self) -> None:
        """Starts every call that may start, and sets a timer for the next."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        loop = asyncio.get_running_loop()
        while (delay := self._admit_one(loop.time())) <= 0:
            pass
        if delay < math.inf:
            self._timer = loop.call_later(max(delay, _TICK), self._admit)

    def _admit_one(self, now: float) -> float:
        """Returns 0 if a call left the queue, or else the seconds until one may."""
        soonest = math.inf
        for lane in self._busy:
            owner, turns = next(iter(lane.waiting.items()))
            turn, tokens = next(iter(turns.items()))
            if not turn.cancelled():
                if (delay := lane.throttle.delay(now)) > 0:
                    soonest = min(soonest, delay)
                    continue
                # It keeps its place, or other models' smaller calls could pass it for ever.
                if (delay := self._quotas.delay(now, tokens)) > 0:
                    return min(soonest, delay)
                turn.set_result(self._start(lane, now, tokens))
                lane.waiting.move_to_end(owner)
                self._busy[lane] = self._busy.pop(lane)
            self._leave(lane, owner, turn)
            return 0
        return soonest

    def _leave(self, lane: Lane, owner: str, turn: asyncio.Future[Slot]) -> None:
        turns = lane.waiting.get(owner)
        if turns and turns.pop(turn, None) is not None and not turns:
            del lane.waiting[owner]
            if not lane.waiting:
                del self._busy[lane]
