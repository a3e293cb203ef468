"""A provider with a quota, on a clock that jumps, so that an hour's batch takes a moment."""

import asyncio
import math
import random
import selectors
from collections import deque

from senate.config import Provider
from senate.models.call import Prompt, Reply
from senate.models.connection import Connection
from senate.models.failures import http_failure
from senate.models.providers import Endpoint
from senate.models.route import Route
from senate.models.seam import Chunk, Tokens
from tests.models.harness import RecordingMeter, user


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout
        return []


class _JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def simulate(coroutine):
    with asyncio.Runner(loop_factory=_JumpingLoop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


# A quota is a function from the calls in flight to the seconds until it has room; 0 admits a call.


def unlimited(in_flight):
    return 0


def slots(count):
    return lambda in_flight: 0 if in_flight < count else 1


def bucket(rate, burst):
    level, then = burst, 0.0

    def admit(in_flight):
        nonlocal level, then
        level, then = min(burst, level + (now() - then) * rate), now()
        if level < 1:
            return (1 - level) / rate
        level -= 1
        return 0

    return admit


def window(count, seconds, *, sliding):
    expiries = deque()

    def admit(in_flight):
        while expiries and expiries[0] <= now():
            expiries.popleft()
        if len(expiries) >= count:
            return expiries[0] - now()
        expiries.append(now() + seconds if sliding else (now() // seconds + 1) * seconds)
        return 0

    return admit


class SimulatedProvider(Connection):
    """Stands at the seam: everything above it is the real code."""

    def __init__(self, quota=unlimited, *, latency=1.0, spread=0.0, tells=False, **settings):
        super().__init__(Endpoint("simulated", Provider(**settings), "openai"))
        self.quota, self._latency, self._spread, self._tells = quota, latency, spread, tells
        self._route = Route(self, "m")
        self._random = random.Random(0)
        self.starts = []
        self.always_refused = set()
        self.refusals = self.in_flight = self.most_in_flight = 0

    async def transport(self):
        return self

    async def prepare(self, model):
        await asyncio.sleep(0)

    async def send(self, request, emit):
        trip = min(self._latency / 100, 0.05)
        await asyncio.sleep(trip * self._random.uniform(0.9, 1.1))
        if wait := self.quota(self.in_flight) or request.prompt.owner in self.always_refused:
            self.refusals += 1
            await asyncio.sleep(trip)
            raise http_failure(
                429, "", {"retry-after": str(math.ceil(wait))} if self._tells else {}
            )
        self.starts.append(now())
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self._latency * (1 + self._spread * self._random.uniform(-1, 1)))
        finally:
            self.in_flight -= 1
        emit(Chunk(text="ok", tokens=Tokens(60, 40), finish="stop"))

    async def ask(self, owner="", has_fallback=False, **fields):
        prompt = Prompt("", [user("x" * 236)], owner=owner, **fields)
        outcome = await self._route.call(prompt, RecordingMeter(), has_fallback=has_fallback)
        return isinstance(outcome, Reply)

    async def batch(self, items, concurrency, **fields):
        """Returns how many items failed."""
        todo = iter(range(items))

        async def work():
            return sum([not await self.ask("batch", **fields) for _ in todo])

        return sum(await asyncio.gather(*(work() for _ in range(concurrency))))
