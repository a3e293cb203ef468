"""Follows a run: from memory while it executes here and the reader keeps up, or the store."""

import asyncio
from collections.abc import Awaitable, Callable

from senate import v1 as pb
from senate.errors import ShuttingDownError
from senate.runs.execution import Execution
from senate.runs.executor import Executor
from senate.store import events
from senate.store.database import Database
from senate.store.events import ENDED, Group
from senate.store.run_views import get_run

# How long a run's first event, which says only that it exists, waits to share a message.
OPENING_SECONDS = 0.05


class Following:
    def __init__(self, database: Database, executor: Executor, heartbeat_seconds: float) -> None:
        self._database = database
        self._executor = executor
        self._heartbeat_seconds = heartbeat_seconds
        self._closed = False

    def close(self) -> None:
        """End every stream and wait that has nothing more to give."""
        self._closed = True
        self._database.signals.fire_all()

    async def outcome(self, tenant: str, run_id: str) -> pb.Run:
        execution = None
        with self._database.signals.listen(events.topic(run_id)) as bell:
            while True:
                if execution := self._execution(tenant, run_id, execution):
                    if execution.outcome and execution.journal.ended:
                        return execution.outcome
                elif (run := await get_run(self._database, tenant, run_id)).state in ENDED:
                    return run
                self._check_open(execution)
                await bell.wait()

    async def stream(
        self, tenant: str, run_id: str, after: int, send: Callable[[bytes], Awaitable[None]]
    ) -> Group | None:
        """Send groups of events, or nothing as a heartbeat. Gives the last group that it sent."""
        loop = asyncio.get_running_loop()
        execution = last = timer = None
        beat_at = loop.time() + (self._heartbeat_seconds if after else OPENING_SECONDS)
        with self._database.signals.listen(events.topic(run_id)) as bell:
            try:
                while True:
                    # The attempt that it followed may have been resumed while the reader lagged.
                    latest = self._execution(tenant, run_id, None)
                    execution = latest or self._execution(tenant, run_id, execution)
                    page = execution.journal.recent(after) if execution else None
                    page = page or await events.read_page(self._database, tenant, run_id, after)
                    group, is_due = page.group, loop.time() >= beat_at
                    if group and (group.last > 1 or is_due):
                        last, after = group, group.last
                    else:
                        group = None
                    if group or is_due:
                        await send(group.data if group else b"")
                        beat_at = loop.time() + self._heartbeat_seconds
                    if page.ended:
                        return last
                    if group is None:
                        self._check_open(execution)
                        # One timer serves many waits, which are far more frequent than heartbeats.
                        if timer is None or timer.when() <= loop.time() + 0.001:
                            timer = loop.call_later(max(beat_at - loop.time(), 0.002), bell.ring)
                        await bell.wait()
            finally:
                if timer is not None:
                    timer.cancel()

    def _execution(self, tenant: str, run_id: str, known: Execution | None) -> Execution | None:
        if known is not None and (known.journal.ended or not known.over):
            return known
        execution = self._executor.live.get(run_id)
        return execution if execution and execution.run.tenant == tenant else None

    def _check_open(self, execution: Execution | None) -> None:
        if execution is not None and execution.journal.failure is not None:
            raise execution.journal.failure
        if self._closed:
            raise ShuttingDownError("the server is stopping; reconnect, and the run goes on")
