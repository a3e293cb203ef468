"""Configured limits, adapting to 429s, and fairness."""

import asyncio
import bisect
import random
from statistics import median

import anyio
import pytest

from tests.models.harness import RecordingMeter, every_way, in_turn, until, user
from tests.models.random_quotas import KINDS, batch_against
from tests.models.simulation import (
    SimulatedProvider,
    bucket,
    now,
    simulate,
    slots,
    unlimited,
    window,
)
from tests.support.model import http_error

ITEMS = 2000


def busiest_minute(starts):
    return max(bisect.bisect_left(starts, start + 59.9) - at for at, start in enumerate(starts))


async def timed_batch(provider, items, concurrency, **fields):
    assert await provider.batch(items, concurrency, **fields) == 0
    return now()


@pytest.mark.parametrize("tells", [False, True], ids=["bare 429", "Retry-After"])
@pytest.mark.parametrize(
    ("quota", "latency", "shortest_seconds"),
    [
        (lambda: slots(2), 1, ITEMS / 2),
        (lambda: slots(20), 2, ITEMS / 10),
        (lambda: bucket(rate=100, burst=100), 0.02, (ITEMS - 100) / 100),
        (lambda: bucket(rate=8, burst=500), 2, (ITEMS - 500) / 8),
        (lambda: bucket(rate=0.2, burst=3), 1, ITEMS / 0.2),
        (lambda: bucket(rate=1, burst=1), 4, ITEMS),
        (lambda: window(200, 1, sliding=True), 0.1, ITEMS / 200 - 1),
        (lambda: window(60, 60, sliding=False), 1, ITEMS - 60),
        (lambda: window(30, 60, sliding=True), 2, (ITEMS - 30) * 2),
    ],
    ids=[
        "2 at once",
        "20 at once",
        "100/s",
        "480/min",
        "12/min",
        "no burst",
        "sliding second",
        "fixed minute",
        "sliding minute",
    ],
)
def test_a_batch_finds_the_quota(quota, latency, shortest_seconds, tells):
    provider = SimulatedProvider(quota(), latency=latency, spread=0.3, tells=tells)
    seconds = simulate(timed_batch(provider, ITEMS, concurrency=64))
    assert shortest_seconds / seconds >= 0.9
    assert provider.refusals < ITEMS * 0.4


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_fails_no_item_and_uses_most_of_any_quota(kind):
    outcomes = [batch_against(kind, seed) for seed in range(5)]
    assert [outcome.failed for outcome in outcomes] == [0] * 5
    assert median(outcome.share for outcome in outcomes) > 0.9


def test_no_item_fails_while_the_first_slow_answers_are_awaited():
    provider = SimulatedProvider(bucket(rate=1, burst=1), latency=30)
    assert simulate(provider.batch(100, 16)) == 0


def test_a_lone_call_outlasts_a_quota_by_the_minute():
    provider = SimulatedProvider(window(30, 60, sliding=False), latency=0.1)
    assert simulate(timed_batch(provider, 90, concurrency=1)) < 135


@pytest.mark.parametrize(("others", "returns"), [(0, 20), (1, 2)])
def test_retry_after_is_cut_short_only_by_a_later_calls_answer(others, returns):
    async def main():
        refused = asyncio.create_task(provider.ask())
        await asyncio.sleep(1)
        await provider.batch(others, 1)
        assert await refused

    provider = SimulatedProvider(lambda _: 20 if now() < 0.5 else 0, tells=True)
    simulate(main())
    assert provider.starts[-1] == pytest.approx(returns, abs=0.1)


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_429s_that_come_at_any_load_do_not_choke_a_batch(share):
    chance = random.Random(0)
    provider = SimulatedProvider(lambda _: chance.random() < share, spread=0.3)
    assert simulate(timed_batch(provider, ITEMS, concurrency=64)) < 1.2 * ITEMS / 64


def test_calls_that_are_always_refused_do_not_slow_the_others():
    async def main():
        await provider.batch(5, 5)
        hopeless = asyncio.gather(*(provider.ask("too large") for _ in range(10)))
        seconds = await timed_batch(provider, 500, concurrency=5)
        assert not any(await hopeless)
        return seconds

    provider = SimulatedProvider(spread=0.3)
    provider.always_refused.add("too large")
    assert simulate(main()) < 150


def test_a_lone_429s_retry_after_holds_up_no_other_call():
    chance = random.Random(0)
    provider = SimulatedProvider(lambda _: 10 * (chance.random() < 0.02), spread=0.3, tells=True)
    assert simulate(timed_batch(provider, ITEMS, concurrency=20)) < 1.3 * ITEMS / 20


def test_one_long_call_does_not_keep_another_from_its_fallback():
    async def main():
        long = asyncio.create_task(provider.ask())
        await asyncio.sleep(1)
        assert not await provider.ask(has_fallback=True)
        seconds = now()
        await long
        return seconds

    provider = SimulatedProvider(slots(1), latency=300)
    assert simulate(main()) < 10


def test_a_wide_gap_closes_soon_after_the_quota_goes():
    narrow = bucket(rate=0.1, burst=1)
    provider = SimulatedProvider(lambda in_flight: narrow(in_flight) if now() < 1200 else 0)
    assert simulate(timed_batch(provider, ITEMS, concurrency=64)) < 1200 + 400


def test_a_batch_speeds_up_when_the_quota_goes():
    narrow = slots(2)
    provider = SimulatedProvider(lambda in_flight: narrow(in_flight) if now() < 50 else 0)
    simulate(timed_batch(provider, ITEMS, concurrency=64))
    assert provider.most_in_flight == 64


def test_a_past_burst_does_not_slow_the_next():
    async def two_bursts():
        await provider.batch(20, 20)
        provider.quota = unlimited
        await provider.batch(100, 100)

    provider = SimulatedProvider(slots(1))
    simulate(two_bursts())
    assert provider.most_in_flight == 100


def test_a_quota_that_never_returns_ends_the_batch():
    provider = SimulatedProvider(lambda _: now() > 10)
    assert simulate(provider.batch(100, 4)) == 100 - len(provider.starts) > 0


def test_requests_per_minute_is_kept_and_reached():
    provider = SimulatedProvider(requests_per_minute=120)
    assert simulate(timed_batch(provider, 600, concurrency=100)) < 302
    assert busiest_minute(provider.starts) == 120


@pytest.mark.parametrize("max_tokens", [40, 400])
def test_tokens_per_minute_is_kept_and_unused_tokens_come_back(max_tokens):
    provider = SimulatedProvider(tokens_per_minute=10_000)
    simulate(timed_batch(provider, 500, concurrency=200, max_tokens=max_tokens))
    assert 95 <= busiest_minute(provider.starts) <= 100


def test_a_call_larger_than_the_token_limit_goes_alone():
    provider = SimulatedProvider(tokens_per_minute=50)
    simulate(timed_batch(provider, 3, concurrency=3))
    assert busiest_minute(provider.starts) == 1


@pytest.mark.parametrize(
    "provider",
    [
        lambda: SimulatedProvider(max_concurrency=4),
        lambda: SimulatedProvider(requests_per_minute=240),
        lambda: SimulatedProvider(slots(4)),
    ],
    ids=["max_concurrency", "requests_per_minute", "adaptive"],
)
def test_a_small_run_is_not_starved_behind_a_batch(provider):
    async def small_run_amid_batch(provider):
        batch = asyncio.create_task(provider.batch(500, 500))
        await asyncio.sleep(10)
        assert all(await asyncio.gather(*(provider.ask("small") for _ in range(5))))
        waited = now() - 10
        await batch
        return waited

    assert simulate(small_run_amid_batch(provider())) < 6


@pytest.mark.parametrize("seed", range(10))
def test_cancelled_calls_leave_no_slot_taken(seed):
    async def churn():
        chance = random.Random(seed)
        calls = [asyncio.create_task(provider.ask(str(n % 3))) for n in range(40)]
        for call in chance.sample(calls, 30):
            # Whole seconds make some cancellations land just as a slot is handed over.
            await asyncio.sleep(chance.choice([0, 0, 1]))
            call.cancel()
        await asyncio.wait(calls)
        provider.most_in_flight = 0
        await provider.batch(10, 10)

    provider = SimulatedProvider(max_concurrency=3)
    simulate(churn())
    assert provider.most_in_flight == 3


@pytest.mark.anyio
@every_way
async def test_there_is_no_hidden_pool(server, caller, way):
    count = 110 if way.transport == "litellm" else 400
    everyone = asyncio.Barrier(count)

    async def script(request):
        await everyone.wait()
        return "ok"

    server.script = script
    await asyncio.wait_for(asyncio.gather(*(caller.ask() for _ in range(count))), 60)
    assert server.most_in_flight == count


@pytest.mark.anyio
@pytest.mark.parametrize("settings", [{}, {"max_concurrency": 8}], ids=["adaptive", "configured"])
async def test_a_batch_over_http_fails_no_item(server, connect, settings):
    async def script(request):
        return await asyncio.sleep(0.005, "ok") if server.in_flight <= 8 else http_error(429)

    server.script = script
    caller = await connect(**settings)
    replies = await asyncio.gather(*(caller.ask() for _ in range(200)))
    assert {reply.message.text for reply in replies} == {"ok"}
    assert len(server.requests) == 200 or not settings


@pytest.mark.anyio
async def test_a_slot_is_free_during_back_off(server, connect):
    server.script = in_turn(http_error(503, headers={"Retry-After": "100"}), "ok")
    caller, waiting = await connect(max_concurrency=1), RecordingMeter()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: caller.ask(user("first"), meter=waiting))
        await until(lambda: waiting.tries and waiting.last.again)
        assert (await caller.ask(user("second"))).message.text == "ok"
        tasks.cancel_scope.cancel()
    assert [request.text for request in server.requests] == ["first", "second"]
