"""Tells when every branch of a piece of work rests, so that only the outside can move it on."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current_strands: ContextVar["Strands | None"] = ContextVar("strands", default=None)


class Strands:
    """Counts the tasks that can go on by themselves."""

    def __init__(self) -> None:
        self._busy = 1
        self._alarm: tuple[float, Callable[[], None]] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def count_this_task(self) -> None:
        """And the branches that it forks from now on."""
        current_strands.set(self)

    def when_resting(self, seconds: float, callback: Callable[[], None]) -> None:
        """Call back each time that all have rested this long. Replaces an earlier request."""
        self._alarm = (seconds, callback)
        self.add(0)

    def add(self, busy: int) -> None:
        self._busy += busy
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if not self._busy and self._alarm is not None:
            self._timer = asyncio.get_running_loop().call_later(*self._alarm)


@contextmanager
def resting() -> Iterator[None]:
    """Marks a wait that nothing inside the work can end."""
    strands = current_strands.get() or Strands()
    strands.add(-1)
    try:
        yield
    finally:
        strands.add(1)
