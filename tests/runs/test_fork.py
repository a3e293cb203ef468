"""However branches fail and cancels arrive, no branch outlives its fork and no cancel is lost."""

import asyncio
import contextlib
import random

import anyio
import pytest

from senate.errors import NodeError
from senate.fork import concurrently
from tests.models.simulation import now, simulate


async def obey(order):
    seconds, outcome = order
    await asyncio.sleep(seconds)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


async def absorbing(child):
    with contextlib.suppress(NodeError):
        await child


async def cancel(scope, seconds, turns):
    await asyncio.sleep(seconds)
    for _ in range(turns):
        await asyncio.sleep(0)
    scope.cancel()


def test_results_are_in_the_order_of_the_items():
    assert simulate(concurrently(obey, [(3, "a"), (1, "b"), (2, "c")])) == ["a", "b", "c"]


def test_the_first_error_ends_the_rest():
    async def main():
        with pytest.raises(NodeError, match="first"):
            await concurrently(obey, [(2, NodeError(0, "second")), (1, NodeError(0, "first"))])
        return now()

    assert simulate(main()) == 1


@pytest.mark.parametrize("fault", [KeyError(), asyncio.CancelledError()])
def test_a_fault_does_not_hide_behind_a_failed_node(fault):
    async def fail(error):
        try:
            await asyncio.sleep(1)
        finally:
            raise error

    with pytest.raises((KeyError, RuntimeError)):
        simulate(concurrently(fail, [fault, NodeError(0, "failed")]))


def test_a_branch_that_swallows_a_cancel_gets_another():
    async def stubborn(_):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(100)
        await asyncio.sleep(100)

    async def main():
        with anyio.move_on_after(1):
            await concurrently(stubborn, range(2))
        return now()

    assert simulate(main()) == 1.5


@pytest.mark.parametrize("seed", range(100))
def test_nothing_goes_on_after_a_cancel(seed):
    """Whole seconds make failures, timeouts and the cancel land a few turns apart."""
    chance = random.Random(seed)
    running = 0
    begun_late = []
    work = None

    async def node(depth):
        nonlocal running
        running += 1
        try:
            with anyio.move_on_after(chance.choice([1, 2, 100])):
                for _ in range(2):
                    await (step(depth) if chance.random() < 0.2 else absorbing(step(depth)))
        finally:
            running -= 1

    async def step(depth):
        if depth:
            await concurrently(node, [depth - 1] * chance.randint(1, 3))
            return
        if work.cancel_called:
            begun_late.append(now())
        await obey((chance.randint(0, 2), chance.choice([None, NodeError(0, "failed")])))

    async def keep_going(_):
        while True:
            await absorbing(node(2))

    async def main():
        nonlocal work
        seconds = chance.randint(1, 4)
        with anyio.CancelScope() as work:
            cancelling = asyncio.create_task(cancel(work, seconds, chance.randint(0, 6)))
            await concurrently(keep_going, range(2))
        await cancelling
        assert (now(), running, begun_late) == (seconds, 0, [])
        assert len(asyncio.all_tasks()) == 1

    simulate(main())
