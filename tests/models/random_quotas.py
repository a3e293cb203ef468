"""Batches against quotas of every kind and size, drawn by seed and run in simulation."""

import math
import random
from typing import NamedTuple

from tests.models.simulation import SimulatedProvider, bucket, now, simulate, slots, window

ITEMS = 2000
KINDS = [
    "Calls at a time",
    "Token bucket",
    "No burst allowed",
    "Sliding window",
    "Fixed window",
]


class Outcome(NamedTuple):
    # The shortest time in which the quota allows the batch, over the time that it took.
    share: float
    failed: int
    refusals: int


def batch_against(kind, seed):
    """The quota allows from 1% to 60% of the rate that the batch could reach without one."""
    chance = random.Random(f"{kind} {seed}")
    concurrency = chance.choice([16, 64, 100, 200])
    latency = 0.1 * 100 ** chance.random()
    rate = max(concurrency / latency * 0.01 * 60 ** chance.random(), 0.1)
    if kind == "Calls at a time":
        count = math.ceil(rate * latency)
        quota, shortest = slots(count), ITEMS / count * latency
    elif "window" in kind:
        period = chance.choice([1, 10, 60])
        count = min(math.ceil(rate * period), ITEMS // 5)
        quota = window(count, period, sliding=kind == "Sliding window")
        shortest = (ITEMS - 1) // count * period + latency
    else:
        burst = math.ceil(rate * chance.choice([1, 10, 60])) if kind == "Token bucket" else 1
        burst = min(burst, ITEMS // 5)
        quota, shortest = bucket(rate, burst), (ITEMS - burst) / rate + latency
    provider = SimulatedProvider(
        quota, latency=latency, spread=chance.choice([0, 0.3, 0.9]), tells=chance.random() < 0.5
    )

    async def run():
        failed = await provider.batch(ITEMS, concurrency)
        return Outcome(shortest / now(), failed, provider.refusals)

    return simulate(run())
