"""How long `ListRuns` takes as the store fills."""

import asyncio
import uuid
from functools import partial

from benchmarks.caller import Senate
from benchmarks.measure import medians, seconds
from benchmarks.report import Report, table, times
from benchmarks.rig import Rig, stand_in
from senate import v1 as pb
from tests.support import flows

SIZES = (10_000, 100_000)
AT_A_TIME, REPEATS, PAGE = 100, 15, 100
# Only the oldest run has the rare label, so that no scan from the newest is lucky.
COMMON, RARE = {"team": "search"}, {"case": uuid.uuid4().hex}


async def run(rig: Rig) -> Report:
    sizes = [rig.size(size) for size in SIZES]
    columns, stored = [], 1
    async with stand_in() as provider, rig.senate(provider) as senate:
        await senate.execute(flows.agent("a"), labels=COMMON | RARE)
        for size in sizes:
            await _add_runs(senate, size - stored)
            stored = size
            columns.append(await _time_queries(senate, size))
    usual, large = columns
    rows = [[it, 1000 * usual[it], 1000 * large[it], times(large[it] / usual[it])] for it in usual]
    header = ["`ListRuns`, ms", *(f"{size:,} runs" for size in sizes), "Growth"]
    return Report({"listing": table(header, rows)})


async def _add_runs(senate: Senate, count: int) -> None:
    node, left = flows.agent("a"), iter(range(count))

    async def lane() -> None:
        for _ in left:
            await senate.execute(node, labels=COMMON)

    await asyncio.gather(*(lane() for _ in range(AT_A_TIME)))


async def _time_queries(senate: Senate, stored: int) -> dict[str, float]:
    async def timed(expected: int, **fields: object) -> float:
        call = senate.runs.ListRuns(pb.ListRunsRequest(page_size=PAGE, **fields))
        elapsed = await seconds(call)
        assert len((await call).runs) == expected
        return elapsed

    token, passed = "", 0
    while passed < stored / 2:
        page = await senate.runs.ListRuns(pb.ListRunsRequest(page_size=500, page_token=token))
        token, passed = page.next_page_token, passed + len(page.runs)
    queries = {
        "First page": partial(timed, PAGE),
        "Middle page": partial(timed, PAGE, page_token=token),
        "Common label": partial(timed, PAGE, labels=COMMON),
        "Rare label": partial(timed, 1, labels=RARE),
        "Rare state": partial(timed, 0, state=pb.RUN_STATE_QUEUED),
        "Common label, rare label": partial(timed, 1, labels=COMMON | RARE),
        "Common label, rare state": partial(timed, 0, labels=COMMON, state=pb.RUN_STATE_QUEUED),
    }
    return await medians(queries, REPEATS)
