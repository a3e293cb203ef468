"""CPU per model call in a five-voter vote, for Senate and for its peers."""

import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from benchmarks.caller import Senate
from benchmarks.chart import bar_chart
from benchmarks.measure import cpu_ms_per_unit, medians
from benchmarks.report import Report, at_least, at_most, table
from benchmarks.rig import Child, Rig, StandIn, peer, stand_in
from benchmarks.workload import VOTERS, keep_voting

OPENAI = "Senate, chat completions"
BARE = "Bare aiohttp loop"
DIRECT = {
    OPENAI: "openai",
    "Senate, Responses": "responses",
    "Senate, Anthropic": "anthropic",
    "Senate, Gemini": "gemini",
}
TRANSPORTS = DIRECT | {"Senate, litellm": "litellm"}
PEERS = {
    "AutoGen": "autogen",
    "Agno": "agno",
    "OpenAI Agents": "openai_agents",
    "LangGraph, SQLite": "langgraph",
}


class Load(NamedTuple):
    at_a_time: int
    seconds: float
    ramp_seconds: float = 0


class Mode(NamedTuple):
    title: str
    pace_ms: int
    stream: bool
    load: Load
    # How many times less CPU than the fastest peer Senate must use.
    target: int | None
    tls: bool = False

    def route(self, transport: str) -> str:
        return f"{transport}-{self.pace_ms}{'-tls' if self.tls else ''}"


_PACED = Load(100, 3, ramp_seconds=1)
MODES = [
    Mode("Streamed at once", 0, True, Load(16, 1), target=8),
    Mode("Streamed 20 ms apart", 20, True, _PACED, target=4),
    Mode("Not streamed", 0, False, Load(16, 1), target=3),
    Mode("20 ms apart, over TLS", 20, True, _PACED, target=None, tls=True),
]
WARM_UP = Load(8, 0.3)


class Contender(NamedTuple):
    pid: int
    vote: Callable[[Mode, Load], Awaitable[int]]


async def run(rig: Rig) -> Report:
    async with AsyncExitStack() as stack:
        plain = await stack.enter_async_context(stand_in())
        secure = await stack.enter_async_context(stand_in(tls=True))
        providers = {mode: secure if mode.tls else plain for mode in MODES}
        contenders = {}
        # A process each, as the peers have, so that no wire is measured beside litellm's heap.
        for name, transport in TRANSPORTS.items():
            server = rig.senate(plain, secure.environ, providers=_routes(providers))
            senate = await stack.enter_async_context(server)
            contenders[name] = Contender(senate.pid, partial(_senate_votes, senate, transport))
        for name, module in {BARE: "bare", **PEERS}.items():
            program = await stack.enter_async_context(peer(module, secure.environ))
            contenders[name] = Contender(program.pid, partial(_peer_votes, program, providers))
        costs = [await _compare(rig, providers[mode], contenders, mode) for mode in MODES]
    return _report(costs)


def _routes(providers: dict[Mode, StandIn]) -> dict[str, dict]:
    return {
        mode.route(transport): provider.paced(mode.pace_ms, transport)
        for transport in TRANSPORTS.values()
        for mode, provider in providers.items()
    }


async def _senate_votes(senate: Senate, transport: str, mode: Mode, load: Load) -> int:
    return await keep_voting(partial(senate.vote, f"{mode.route(transport)}/m", mode.stream), *load)


async def _peer_votes(
    program: Child, providers: dict[Mode, StandIn], mode: Mode, load: Load
) -> int:
    url = providers[mode].paced(mode.pace_ms)["base_url"]
    return await program.ask(
        "vote", json.dumps({"url": url, "stream": mode.stream, **load._asdict()})
    )


async def _compare(
    rig: Rig, provider: StandIn, contenders: dict[str, Contender], mode: Mode
) -> dict[str, float]:
    async def calls(contender: Contender, load: Load) -> int:
        count = await contender.vote(mode, load) * len(VOTERS)
        assert await provider.calls() == count
        return count

    async def trial(contender: Contender) -> float:
        load = mode.load._replace(at_a_time=rig.size(mode.load.at_a_time))
        return await cpu_ms_per_unit(contender.pid, calls(contender, load))

    for contender in contenders.values():
        await calls(contender, WARM_UP)
    trials = {name: partial(trial, it) for name, it in contenders.items()}
    # Short trials vary more, and cost less to repeat.
    return await medians(trials, rig.repeats * (1 if mode.pace_ms else 3))


def _report(costs: list[dict[str, float]]) -> Report:
    titles = [mode.title for mode in MODES]
    rows = [[name, *(cost[name] for cost in costs)] for name in costs[0]]
    ratios = [
        [
            at_least(min(cost[name] for name in PEERS) / cost[OPENAI], mode.target, "x"),
            at_most(max(map(cost.get, DIRECT)) / min(map(cost.get, DIRECT)), 1.5, "x"),
            at_most(cost[OPENAI] / cost[BARE], 3 if mode.stream and mode.target else None, "x"),
        ]
        for mode, cost in zip(MODES, costs, strict=True)
    ]
    names = ["Fastest peer / Senate", "Dearest direct wire / cheapest", "Senate / bare loop"]
    rows += zip(names, *ratios, strict=True)
    panels = dict(zip(titles, costs, strict=True))
    chart = bar_chart("CPU milliseconds per model call (less is better)", panels, ours=TRANSPORTS)
    return Report({"cpu": table(["CPU ms per model call", *titles], rows)}, {"cpu.svg": chart})
