"""Notices replies that have stopped making progress."""

import asyncio
import math
import time

from senate.fork import CANCEL_AGAIN_SECONDS
from senate.models.assembly import Assembly
from senate.models.failures import BrokenReplyError

# Each check scans all open tries, so when thousands stall together they are cut in groups.
_SHORTEST_NAP = 0.05


class Watchdog:
    """One timer serves all its tries. It is moved when it fires, so a chunk costs it nothing."""

    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def add(self, watch: "Watch") -> None:
        self._watches.add(watch)
        if watch.deadline < self._due:
            self._look_at(watch.deadline)

    def discard(self, watch: "Watch") -> None:
        self._watches.discard(watch)

    def _look_at(self, due: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        nap = max(due - time.monotonic(), _SHORTEST_NAP)
        self._due, self._timer = due, asyncio.get_running_loop().call_later(nap, self._look)

    def _look(self) -> None:
        now, self._due = time.monotonic(), math.inf
        for watch in [watch for watch in self._watches if watch.deadline <= now]:
            watch.interrupt()
        if self._watches:
            self._look_at(min(watch.deadline for watch in self._watches))


class Watch:
    """Ends its block with `BrokenReplyError` once the assembly has had nothing new for `seconds`.

    `setting` is the name under which the operator can raise that time.
    """

    def __init__(
        self, watchdog: Watchdog, assembly: Assembly, seconds: float, setting: str
    ) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task, self._earlier_cancels = task, task.cancelling()
        self._watchdog, self._assembly = watchdog, assembly
        self._seconds, self._setting = seconds, setting
        self._own_cancels = 0
        self._cancel_again_time = 0.0

    @property
    def deadline(self) -> float:
        return max(self._assembly.progress_time + self._seconds, self._cancel_again_time)

    def interrupt(self) -> None:
        self._own_cancels += 1
        self._cancel_again_time = time.monotonic() + CANCEL_AGAIN_SECONDS
        self._task.cancel()

    def __enter__(self) -> None:
        self._watchdog.add(self)

    def __exit__(self, kind: type[BaseException] | None, *__: object) -> None:
        self._watchdog.discard(self)
        for _ in range(self._own_cancels):
            self._task.uncancel()
        # Anyone else's cancel must go on its way.
        only_ours = self._own_cancels and self._task.cancelling() <= self._earlier_cancels
        if only_ours and kind is asyncio.CancelledError:
            raise BrokenReplyError(
                f"the reply made no progress for {self._seconds:g} s",
                f"If the model is only slow, raise the provider's {self._setting}.",
            ) from None
