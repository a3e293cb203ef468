"""Runs jobs on a few connections, and rides out a restart of PostgreSQL."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any

import anyio

from senate.errors import StoreError
from senate.store.database import Job, T
from senate.store.postgres.connection import FAILURES, Connection, Connector, describe
from senate.store.postgres.presence import IS_LOCKED, Presence, lock_key
from senate.store.postgres.transaction import PostgresTransaction
from senate.store.postgres.url import CONNECT_SECONDS

# Jobs wait this long for PostgreSQL to come back. In a longer outage they fail at once.
OUTAGE_SECONDS = 20
RETRY_SECONDS = 0.2
TRANSACTION_SECONDS = 60
# The classes of SQLSTATE that say nothing against the job: a lost connection, a server that has
# become a standby or that found us idle, a deadlock, and a shutdown.
_PASSING = ("08", "25", "40", "57")


@dataclass(slots=True)
class _Work:
    job: Job[Any]
    writes: bool
    done: asyncio.Future[Any]
    since: float


class _NotDoneError(StoreError):
    """The job changed nothing, and may well succeed if it is run again."""


class PostgresDatabase:
    """Jobs run in tasks of its own, so a caller that is cancelled leaves no connection midway."""

    dialect = "postgresql"

    def __init__(self, connector: Connector, presence: Presence) -> None:
        self.signals = presence.signals
        self._connector = connector
        self._presence = presence
        # Bounded by its callers: each waits for its job.
        self._queue: asyncio.Queue[_Work] = asyncio.Queue()
        self._idle: list[Connection] = []
        self._down_since = math.inf

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    async def read(self, job: Job[T]) -> T:
        return await self._submit(job, writes=False)

    async def write(self, job: Job[T]) -> T:
        return await self._submit(job, writes=True)

    async def is_alive(self, owner: str) -> bool:
        return bool(await self.read(lambda tx: tx.one(IS_LOCKED, lock_key(owner))))

    async def keep_working(self) -> None:
        """Each task that runs this uses one connection at a time."""
        while True:
            work = await self._queue.get()
            if work.done.cancelled() and not work.writes:
                continue
            try:
                result = await self._persevere(work)
            except Exception as error:
                if not work.done.done():
                    work.done.set_exception(error)
            else:
                if not work.done.done():
                    work.done.set_result(result)

    def _submit(self, job: Job[T], *, writes: bool) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait(_Work(job, writes, done, time.monotonic()))
        return done

    async def _persevere(self, work: _Work) -> Any:
        while True:
            try:
                return await self._attempt(work)
            except _NotDoneError:
                if time.monotonic() > min(work.since, self._down_since) + OUTAGE_SECONDS:
                    raise
                await anyio.sleep(RETRY_SECONDS)

    async def _attempt(self, work: _Work) -> Any:
        connection = await self._take_connection()
        tx = PostgresTransaction(connection)
        # A write waits for the rows that it changes, and then sees them as they have become.
        isolation: Any = "read_committed" if work.writes else "repeatable_read"
        transaction = connection.transaction(isolation=isolation, readonly=not work.writes)
        committing = False
        try:
            async with asyncio.timeout(TRANSACTION_SECONDS):
                await transaction.start()
                try:
                    result = await work.job(tx)
                except FAILURES:
                    raise
                except Exception:
                    await transaction.rollback()
                    raise
                committing = work.writes
                await transaction.commit()
        except FAILURES as error:
            lost = connection.is_closed() or isinstance(error, OSError)
            connection.terminate()
            if committing:
                raise StoreError(f"{_failure(error)}; the write may have been kept") from None
            passing = lost or str(getattr(error, "sqlstate", "")).startswith(_PASSING)
            raise (_NotDoneError if passing else StoreError)(_failure(error)) from None
        finally:
            self._give_back(connection)
            if committing:
                self._presence.announce(tx.topics)
        self._down_since = math.inf
        return result

    async def _take_connection(self) -> Connection:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        try:
            connection = await self._connector.connect()
            # The idle timeout misses a process that freezes as it prepares a statement.
            if connection.get_server_version().major >= 17:
                limit = f"SET transaction_timeout = '{TRANSACTION_SECONDS}s'"
                await connection.execute(limit, timeout=CONNECT_SECONDS)
            return connection
        except FAILURES as error:
            self._down_since = min(self._down_since, time.monotonic())
            raise _NotDoneError(_failure(error)) from None

    def _give_back(self, connection: Connection) -> None:
        if connection.is_closed() or connection.is_in_transaction():
            connection.terminate()
        else:
            self._idle.append(connection)


def _failure(error: BaseException) -> str:
    """Callers read this, so it names no address."""
    cause = "it does not answer" if isinstance(error, OSError) else describe(error)
    return f"the store failed: {cause}; check PostgreSQL"
