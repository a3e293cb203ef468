"""Runs the branches of a piece of work as tasks, none of which outlives the task that forked.

anyio's task groups do the same, but took a fifth of the CPU of a run. asyncio's own can lose a
cancel that comes together with a branch's error, and a run would then go on spending.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Self, TypeVar

import anyio

from senate.errors import most_telling
from senate.strands import current_strands

T = TypeVar("T")
U = TypeVar("U")

# A library may swallow a cancel, so a branch that has not ended by then gets another.
CANCEL_AGAIN_SECONDS = 0.5


async def concurrently(
    function: Callable[[T], Coroutine[Any, Any, U]], items: Sequence[T]
) -> list[U]:
    """Results are in the items' order. The first error cancels the rest."""
    if len(items) == 1:
        return [await function(items[0])]
    async with Fork() as fork:
        branches = [fork.start(function(item)) for item in items]
    return [branch.result() for branch in branches]


class Fork:
    """The block ends once every branch has. An error or a cancel first cancels them all.

    A branch's error does not interrupt the block itself. Cancels reach a branch as asyncio's do:
    even before its first line, and through anyio's shields. It sees no deadline above the fork.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._branches: dict[asyncio.Task[Any], None] = {}
        self._errors: list[BaseException] = []
        self._stopping = False
        self._joined: _Joined | None = None
        # The first branch takes the forking task's place in the count, and the last gives it back.
        self._strands = current_strands.get()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None and self._branches and not self._stopping:
            self._joined = _Joined(self._cancel_once)
            try:
                await self._joined
            except asyncio.CancelledError as cancel:
                error = cancel
            self._joined = None
        if error is not None or self._errors:
            raise await self._wind_up(error)

    def start(self, work: Coroutine[Any, Any, U]) -> asyncio.Task[U]:
        if self._strands is not None and self._branches:
            self._strands.add(1)
        branch = self._loop.create_task(work)
        branch.add_done_callback(self._note_end)
        self._branches[branch] = None
        if self._stopping:
            branch.cancel()
        return branch

    def _note_end(self, branch: asyncio.Task[Any]) -> None:
        del self._branches[branch]
        if self._strands is not None and self._branches:
            self._strands.add(-1)
        if not branch.cancelled():
            error = branch.exception()
        else:
            error = None if self._stopping else RuntimeError("a branch was cancelled by mistake")
        if error is not None:
            self._errors.append(error)
            self._cancel_once()
        if (error or not self._branches) and self._joined and not self._joined.done():
            self._joined.set_result(None)

    def _cancel_once(self) -> None:
        if not self._stopping:
            self._cancel_branches()

    def _cancel_branches(self) -> None:
        self._stopping = True
        for branch in self._branches:
            branch.cancel()

    async def _wind_up(self, own: BaseException | None) -> BaseException:
        """Wait for the branches to stop, and give the error to raise."""
        self._cancel_once()
        cancel = own if isinstance(own, asyncio.CancelledError) else None
        with anyio.CancelScope(shield=True):
            while self._branches:
                try:
                    await asyncio.wait(self._branches, timeout=CANCEL_AGAIN_SECONDS)
                except asyncio.CancelledError as later:
                    cancel = cancel or later
                else:
                    self._cancel_branches()
        errors = [own, *self._errors] if own and own is not cancel else self._errors
        # The cancel outranks our own errors: a parent may absorb those, and it would be lost.
        return most_telling([*errors, cancel] if cancel else errors)


class _Joined(asyncio.Future[None]):
    """Passes a cancel on at once, so that no branch takes another step before it hears of it."""

    def __init__(self, on_cancel: Callable[[], None]) -> None:
        super().__init__()
        self._on_cancel = on_cancel

    def cancel(self, msg: Any = None) -> bool:
        self._on_cancel()
        return super().cancel(msg)
