"""The delay and the CPU that PostgreSQL and Temporal add to a run."""

import tempfile
from contextlib import AsyncExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.caller import Senate
from benchmarks.cpu import Load
from benchmarks.measure import cpu_seconds, interleaved, percentile, seconds
from benchmarks.report import Cell, Report, table
from benchmarks.rig import Rig, stand_in
from benchmarks.workload import keep_voting
from tests.support.flows import agent
from tests.support.postgres import Postgres
from tests.support.temporal import Temporal

TIMED_RUNS = 100
WARM_UP = Load(8, 0.5)
# By title: the model, whether it is streamed, and the load.
VOTES = {
    "not streamed": ("burst/m", False, Load(16, 3)),
    "streamed for 1 s": ("paced/m", True, Load(20, 4, ramp_seconds=1)),
}


class Setup(NamedTuple):
    # Callers take turns among them.
    servers: list[Senate]
    # By name: the processes whose CPU counts.
    pids: dict[str, list[int]]


async def run(rig: Rig) -> Report:
    async with AsyncExitStack() as stack:
        setups = await _set_up(rig, stack)
        for setup in setups.values():
            await _cpu_ms_per_vote(setup, "burst/m", False, WARM_UP)
        rows = await _delays(rig, setups)
        for title, vote in VOTES.items():
            trials = {name: partial(_cpu_ms_per_vote, it, *vote) for name, it in setups.items()}
            samples = (await interleaved(trials, rig.repeats)).values()
            for part in ("Senate", "PostgreSQL", "Temporal"):
                costs = [median(each[part] for each in taken) or "" for taken in samples]
                rows.append([f"CPU ms per vote, {title}: {part}", *costs])
    return Report({"cluster": table(["", *setups], rows)})


async def _set_up(rig: Rig, stack: AsyncExitStack) -> dict[str, Setup]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="senate-bench-")))
    postgres = stack.enter_context(Postgres(fsync=True))
    temporal = stack.enter_context(Temporal(folder))
    provider = await stack.enter_async_context(stand_in())
    paces = {"burst": provider.paced(0), "paced": provider.paced(20)}

    async def start(count: int, store: str | None, **tables: dict) -> Setup:
        sharing = Rig(rig.quick, store and (lambda: store))
        serve = partial(sharing.senate, provider, providers=paces, **tables)
        servers = [await stack.enter_async_context(serve()) for _ in range(count)]
        pids = {
            "Senate": [server.pid for server in servers],
            "PostgreSQL": [postgres.process.pid] if store else [],
            "Temporal": [temporal.process.pid] if tables else [],
        }
        return Setup(servers, pids)

    return {
        "SQLite": await start(1, None),
        "PostgreSQL, one server": await start(1, postgres.new_database()),
        "Two replicas": await start(2, postgres.new_database(), cluster=temporal.table("bench")),
    }


async def _delays(rig: Rig, setups: dict[str, Setup]) -> list[list[Cell]]:
    """One agent whose model answers at once, so all of the time is ours."""

    async def milliseconds(server: Senate) -> float:
        return 1000 * await seconds(server.execute(agent("a"), model="burst/m"))

    trials = {name: partial(milliseconds, setup.servers[0]) for name, setup in setups.items()}
    samples = (await interleaved(trials, rig.size(TIMED_RUNS))).values()
    return [
        [f"Milliseconds per run, {title}", *(percentile(taken, rank) for taken in samples)]
        for title, rank in (("median", 50), ("95th percentile", 95))
    ]


async def _cpu_ms_per_vote(setup: Setup, model: str, stream: bool, load: Load) -> dict[str, float]:
    def used() -> dict[str, float]:
        return {part: sum(map(cpu_seconds, pids)) for part, pids in setup.pids.items()}

    servers, before = cycle(setup.servers), used()
    votes = await keep_voting(lambda: next(servers).vote(model, stream), *load)
    return {part: (after - before[part]) * 1000 / votes for part, after in used().items()}
