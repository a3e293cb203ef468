"""Work that can wait a little is done together, which costs far less than a timer for each part."""

import asyncio
from collections.abc import Callable


class Beat:
    """Comes `lead` seconds before each multiple of `seconds`, so beats keep in step."""

    def __init__(self, seconds: float, lead: float = 0) -> None:
        self._seconds, self._lead = seconds, lead
        self._callbacks: dict[Callable[[], None], None] = {}
        self._is_set = False

    def add(self, callback: Callable[[], None]) -> None:
        """Call it once at the next beat, however often it is added. It must not raise."""
        self._callbacks[callback] = None
        if not self._is_set:
            self._is_set = True
            loop = asyncio.get_running_loop()
            loop.call_later(self._seconds - (loop.time() + self._lead) % self._seconds, self._come)

    def discard(self, callback: Callable[[], None]) -> None:
        self._callbacks.pop(callback, None)

    def _come(self) -> None:
        callbacks, self._callbacks, self._is_set = self._callbacks, {}, False
        for callback in callbacks:
            callback()
