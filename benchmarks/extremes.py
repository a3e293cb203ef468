"""A huge batch, a thousand streams and a slow expression: their cost, and what others feel."""

import asyncio
from functools import partial
from statistics import median

from benchmarks import shapes
from benchmarks.caller import VOTE, Senate, numbered
from benchmarks.measure import cpu_seconds, megabytes, repeat, sample_until, seconds
from benchmarks.report import Cell, Report, at_most, table, times
from benchmarks.rig import Rig, StandIn, stand_in
from benchmarks.workload import REPLY, VOTERS, WINNER
from tests.support import flows

# Sizes, and the most megabytes that each may take.
BATCHES = {10_000: None, 100_000: 500}
STREAMS = {100: None, 1000: 400}
# Slow enough that the last stream opens before the first one ends.
STREAM_PACE_MS = 400

# Searches a long input, in vain, many times over.
SLOW = flows.agent("slow", input="string(vars.tries.split('').exists(c, task.contains('x' + c)))")
SLOW_SPEC = {"input": "x" * 1_000_000, "vars": {"tries": "y" * 100}}
SLOW_SECONDS = 3

Row = list[Cell]


async def run(rig: Rig) -> Report:
    costs, neighbours = [], []
    async with stand_in() as provider:
        for size, limit in BATCHES.items():
            cost, neighbour = await _batch(rig, provider, rig.size(size), limit)
            costs.append(cost)
            neighbours.append(neighbour)
        for size, limit in STREAMS.items():
            costs.append(await _streams(rig, provider, rig.size(size), limit))
        neighbours.append(await _slow_expression(rig, provider))
    async with stand_in(tls=True) as provider:
        size, limit = max(STREAMS.items())
        _, *cost = await _streams(rig, provider, rig.size(size), limit)
        costs.append(["The same, over TLS", *cost])
    header = ["A vote's time beside, ms", "Median", "Worst", "Alone", "Median / alone"]
    return Report(
        {
            "extremes": table(["Load", "Seconds", "CPU ms per model call", "Peak MB"], costs),
            "neighbours": table(header, neighbours),
        }
    )


async def _batch(rig: Rig, provider: StandIn, size: int, limit: int | None) -> tuple[Row, Row]:
    title = f"Batch of {size:,} items"
    async with rig.senate(provider) as senate:
        alone = await _alone(senate)
        batch = asyncio.create_task(senate.execute(shapes.batch(), inputs=numbered(size)))
        cost, neighbour = await asyncio.gather(
            _cost(senate, batch, size, limit), _beside(senate, batch, alone)
        )
        items = await senate.items(batch.result().id)
    assert batch.result().usage.model_calls == size
    assert [(item.index, item.output.text) for item in items] == list(enumerate([REPLY] * size))
    return [title, *cost], [title, *neighbour]


async def _streams(rig: Rig, provider: StandIn, size: int, limit: int | None) -> Row:
    speaking: set[int] = set()
    crowds: list[int] = []
    calls = size * len(VOTERS)

    async def vote(number: int) -> None:
        async for event in senate.events(VOTE, model="slow/m"):
            if event.HasField("text_delta"):
                speaking.add(number)
        crowds.append(len(speaking))
        speaking.remove(number)
        assert event.run_finished.run.output.vote.winner == WINNER

    slow = {"slow": provider.paced(STREAM_PACE_MS)}
    async with rig.senate(provider, provider.environ, providers=slow) as senate:
        await _alone(senate)
        await provider.calls()
        cost = await _cost(senate, asyncio.gather(*map(vote, range(size))), calls, limit)
    assert await provider.calls() == calls
    return [f"{size:,} streamed votes, {max(crowds):,} at once", *cost]


async def _slow_expression(rig: Rig, provider: StandIn) -> Row:
    async def evaluate() -> int:
        return (await senate.execute(SLOW, **SLOW_SPEC)).usage.model_calls

    async with rig.senate(provider) as senate:
        await evaluate()
        duration = await seconds(evaluate())
        alone = await _alone(senate)
        load = asyncio.create_task(repeat(evaluate, SLOW_SECONDS))
        neighbour = await _beside(senate, load, alone)
        await load
    return [f"Expressions of {duration:.1f} s each", *neighbour]


async def _cost(senate: Senate, load: asyncio.Future, calls: int, limit: int | None) -> Row:
    before = cpu_seconds(senate.pid)
    memory = partial(asyncio.to_thread, megabytes, senate.pid)
    elapsed, sizes = await asyncio.gather(seconds(load), sample_until(load, memory, 0.05))
    cpu_ms = 1000 * (cpu_seconds(senate.pid) - before)
    return [elapsed, cpu_ms / calls, at_most(max(sizes), limit)]


async def _vote_ms(senate: Senate) -> float:
    return 1000 * await seconds(senate.execute(VOTE))


async def _alone(senate: Senate) -> float:
    return median([await _vote_ms(senate) for _ in range(20)])


async def _beside(senate: Senate, load: asyncio.Future, alone: float) -> Row:
    delays = await sample_until(load, partial(_vote_ms, senate), 0.1)
    return [median(delays), max(delays), alone, times(median(delays) / alone)]
