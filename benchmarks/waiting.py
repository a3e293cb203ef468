"""Time lost between model calls: in a DAG, and against a provider's quota."""

import asyncio
import json
import math
import random
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from benchmarks import shapes
from benchmarks.caller import VOTE, Senate, numbered
from benchmarks.measure import sample_until, seconds
from benchmarks.report import Cell, Report, at_least, at_most, figure, table, times
from benchmarks.rig import Child, Rig, peer
from benchmarks.workload import REPLY, VOTERS
from tests.models import random_quotas
from tests.models.simulation import bucket, slots, window
from tests.support.flows import who
from tests.support.model import Raw, Request, ScriptedModel, http_error

DAGS, DAG_NODES = 5, 20
SHORTEST_DELAY, LONGEST_DELAY = 0.1, 1.0

ITEMS = 2000
LATENCY = 0.1
SIMULATED_QUOTAS = 40


class Quota(NamedTuple):
    title: str
    # From the calls in flight to the seconds until there is room.
    make: Callable[[], Callable[[int], float]]
    # The earliest time at which the call of some index could be admitted.
    earliest: Callable[[int], float]
    max_concurrency: int | None = None


_SLOTS = Quota("20 calls at a time", lambda: slots(20), lambda at: at // 20 * LATENCY)
QUOTAS = [
    _SLOTS,
    Quota("200 a second, token bucket", lambda: bucket(200, 20), lambda at: (at - 19) / 200),
    Quota("100 a second, burst of 2", lambda: bucket(100, 2), lambda at: (at - 1) / 100),
    Quota(
        "200 a second, sliding window", lambda: window(200, 1, sliding=True), lambda at: at // 200
    ),
    _SLOTS._replace(title="20 at a time, configured", max_concurrency=20),
]
QUOTA_HEADER = [
    "Quota",
    "Share of it used",
    "Failed items",
    "429s per 100 calls",
    "Vote beside / alone, median",
    "worst",
]
SIMULATED_HEADER = [
    "Quota",
    "Share used, median",
    "worst",
    "Batches under 90%",
    "Failed items",
    "429s per 100 calls",
]


async def run(rig: Rig) -> Report:
    with ScriptedModel() as model:
        async with rig.senate(model) as senate, peer("langgraph") as langgraph:
            await _race(model, senate, langgraph, 3, seed=0)
            races = [
                await _race(model, senate, langgraph, DAG_NODES, seed)
                for seed in range(1 if rig.quick else DAGS)
            ]
        quotas = [await _against_quota(rig, model, quota) for quota in QUOTAS]
    ours, theirs = zip(*races, strict=True)
    dags = [
        ["Senate", times(median(ours)), at_most(max(ours), 1.05, "x")],
        ["LangGraph, SQLite", times(median(theirs)), times(max(theirs))],
    ]
    header = ["Time / critical path", "Median DAG", "Worst DAG"]
    simulated = [
        await asyncio.to_thread(_simulated, kind, rig.size(SIMULATED_QUOTAS))
        for kind in random_quotas.KINDS
    ]
    return Report(
        {
            "dags": table(header, dags),
            "quotas": table(QUOTA_HEADER, quotas),
            "simulated-quotas": table(SIMULATED_HEADER, simulated),
        }
    )


async def _race(
    model: ScriptedModel, senate: Senate, langgraph: Child, size: int, seed: int
) -> tuple[float, float]:
    """Senate's time and LangGraph's on one DAG, as multiples of its critical path."""
    parents = shapes.random_parents(size, seed)
    chance = random.Random(seed)
    spread = LONGEST_DELAY / SHORTEST_DELAY
    delays = {name: SHORTEST_DELAY * spread ** chance.random() for name in parents}
    ends: dict[str, float] = {}
    for name, sources in parents.items():
        ends[name] = delays[name] + max((ends[source] for source in sources), default=0)

    model.reset(lambda request: asyncio.sleep(delays[who(request)], REPLY))
    ours = await seconds(senate.execute(shapes.dag(parents)))
    job = {"url": model.url, "prompts": {name: name for name in parents}, "parents": parents}
    theirs = await langgraph.ask("time_dag", json.dumps(job))
    assert sorted(map(who, model.requests)) == sorted([*parents] * 2)
    critical_path = max(ends.values())
    return ours / critical_path, theirs / critical_path


class _Gate:
    """A script that enforces a quota."""

    def __init__(self, quota: Quota) -> None:
        self._wait = quota.make()
        self._in_flight = 0
        self.admitted = self.refused = 0

    async def __call__(self, _: Request) -> Raw | str:
        if wait := self._wait(self._in_flight):
            self.refused += 1
            return http_error(429, "Rate limit reached", {"Retry-After": str(math.ceil(wait))})
        self.admitted += 1
        self._in_flight += 1
        await asyncio.sleep(LATENCY)
        self._in_flight -= 1
        return REPLY


async def _against_quota(rig: Rig, model: ScriptedModel, quota: Quota) -> list[Cell]:
    items = rig.size(ITEMS)
    configured = {"max_concurrency": quota.max_concurrency}
    async with rig.senate(model, providers={"test": configured}) as senate:
        model.reset(lambda _: asyncio.sleep(LATENCY, REPLY))
        alone = median([await seconds(senate.execute(VOTE)) for _ in range(5)])
        model.reset(gate := _Gate(quota))
        batch = asyncio.create_task(senate.execute(shapes.batch(), inputs=numbered(items)))
        elapsed, beside = await asyncio.gather(
            seconds(batch), sample_until(batch, lambda: seconds(senate.execute(VOTE)), 0.5)
        )
    result = batch.result().output.batch
    assert gate.admitted == result.succeeded + len(beside) * len(VOTERS)
    shortest = quota.earliest(gate.admitted - 1) + LATENCY
    return [
        quota.title,
        at_least(100 * shortest / elapsed, 90, "%"),
        at_most(result.failed, 0),
        at_most(100 * gate.refused / gate.admitted, 0 if quota.max_concurrency else None),
        times(median(beside) / alone),
        times(max(beside) / alone),
    ]


def _simulated(kind: str, count: int) -> list[Cell]:
    shares, failed, refusals = zip(
        *(random_quotas.batch_against(kind, seed) for seed in range(count)), strict=True
    )
    return [
        kind,
        f"{figure(100 * median(shares))}%",
        f"{figure(100 * min(shares))}%",
        f"{sum(share < 0.9 for share in shares)} of {count}",
        sum(failed),
        100 * sum(refusals) / (count * random_quotas.ITEMS),
    ]
