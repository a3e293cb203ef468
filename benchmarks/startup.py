"""How soon the server and the command line are of use, from cold and after a crash."""

import asyncio
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from google.protobuf.json_format import MessageToJson

from benchmarks.caller import VOTE, Senate
from benchmarks.measure import medians, megabytes, seconds
from benchmarks.report import Cell, Report, at_most, table, times
from benchmarks.rig import OFFLINE, Rig
from benchmarks.workload import QUESTION, REPLY, VOTERS, WINNER
from senate import v1 as pb
from tests.support import flows, programs
from tests.support.model import ScriptedModel, forever
from tests.support.server import SENATE, eventually

REPEATS = 5
UNFINISHED_RUNS = (100, 1000)
BASELINE = '`python -c "import grpc"`'


async def run(rig: Rig) -> Report:
    with ScriptedModel(lambda _: REPLY) as model:
        async with rig.senate(model) as senate:
            commands = await _commands(senate)
        server = [await _cold(rig, model)]
        server += [await _recovery(rig, model, rig.size(size)) for size in UNFINISHED_RUNS]
    return Report(
        {
            "server-start": table(["`senate serve`", "Seconds", "MB"], server),
            "command-start": table(["Command", "Seconds", "Of the first"], commands),
        }
    )


async def _cold(rig: Rig, model: ScriptedModel) -> list[Cell]:
    async def start() -> tuple[float, float]:
        began = time.perf_counter()
        async with rig.senate(model) as senate:
            await senate.runs.ListFlows(pb.ListFlowsRequest())
            return time.perf_counter() - began, megabytes(senate.pid)

    waits, sizes = zip(*[await start() for _ in range(REPEATS)], strict=True)
    return ["Until its first answer", at_most(median(waits), 1), at_most(median(sizes), 100)]


async def _recovery(rig: Rig, model: ScriptedModel, size: int) -> list[Cell]:
    """Each run has had its vote, and waits for one more call when the server is killed."""
    node = flows.sequential(VOTE, "last")

    def last_calls() -> int:
        return sum(flows.who(request) == "last" for request in model.requests)

    def has_voted(run_id: str) -> bool:
        return senate.server.caller.get(run_id).usage.model_calls >= len(VOTERS)

    def restart() -> None:
        model.reset(lambda _: forever())
        senate.server.crash_and_restart()
        eventually(lambda: len(model.requests) >= size)

    model.reset(lambda request: forever() if flows.who(request) == "last" else REPLY)
    async with rig.senate(model) as senate:
        run_ids = [await senate.start(node) for _ in range(size)]
        # A reply that has come but is not in the log yet would be asked for again.
        for run_id in run_ids:
            eventually(partial(has_voted, run_id))
        eventually(lambda: last_calls() == size)
        wait = median([await seconds(asyncio.to_thread(restart)) for _ in range(rig.repeats)])
        memory = megabytes(senate.pid)
        assert len(model.requests) == last_calls() == size
    return [f"Until {size:,} runs go on after a crash", wait, memory]


async def _commands(senate: Senate) -> list[list[Cell]]:
    async def timed(expected: str, *command: str | Path) -> float:
        start = time.perf_counter()
        assert expected in programs.run(*command, env=OFFLINE)
        return time.perf_counter() - start

    folder = senate.server.config.parent
    flow = folder / "vote.json"
    flow.write_text(MessageToJson(VOTE))
    vote = partial(timed, WINNER, SENATE, "run", flow, QUESTION)
    trials = {
        BASELINE: partial(timed, "", sys.executable, "-c", "import grpc"),
        "`senate --help`": partial(timed, "serve", SENATE, "--help"),
        "`senate run --server`, a vote": partial(vote, "--server", senate.server.caller.address),
        "`senate run`, a vote": partial(vote, "--config", senate.server.config),
    }
    waits = await medians(trials, REPEATS)
    return [[title, wait, times(wait / waits[BASELINE])] for title, wait in waits.items()]
