"""Reads a run's log from the start, and then single events of it again."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Sequence

from senate import v1 as pb
from senate.store import events
from senate.store.database import Database

# A replay asks for events in about the order that they were written.
PAGES_KEPT = 16
# A run may go on for days after its replay, and should not hold pages meanwhile.
KEEP_SECONDS = 1.0


class EventReader:
    def __init__(self, database: Database, tenant: str, run_id: str) -> None:
        self._database = database
        self._tenant = tenant
        self._run_id = run_id
        # For each page, the sequence number that it follows.
        self._boundaries: list[int] = []
        # By boundary, with the one that was used last at the end.
        self._pages: dict[int, Sequence[pb.Event]] = {}
        self._reading = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def read_all(self) -> AsyncIterator[pb.Event]:
        after = 0
        while page := await self._page(after):
            self._boundaries.append(after)
            for event in page:
                yield event
            after = page[-1].sequence

    async def read(self, sequence: int) -> pb.Event:
        """One that `read_all` gave. It is a copy, since a message keeps its whole page alive."""
        after = self._boundaries[bisect_left(self._boundaries, sequence) - 1]
        event = pb.Event()
        event.CopyFrom((await self._page(after))[sequence - after - 1])
        return event

    async def _page(self, after: int) -> Sequence[pb.Event]:
        if after not in self._pages:
            # Many nodes ask for one page at once, and the first of them reads it.
            async with self._reading:
                if after not in self._pages:
                    found = await events.read_page(
                        self._database, self._tenant, self._run_id, after
                    )
                    self._keep(after, found.group.events() if found.group else ())
        page = self._pages[after] = self._pages.pop(after)
        return page

    def _keep(self, after: int, page: Sequence[pb.Event]) -> None:
        if len(self._pages) >= PAGES_KEPT:
            del self._pages[next(iter(self._pages))]
        self._pages[after] = page
        if self._expiry is not None:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(KEEP_SECONDS, self._pages.clear)
