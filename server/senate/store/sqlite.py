"""The store in one file. A writer thread commits all pending jobs together."""

import asyncio
import queue
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from pathlib import Path
from typing import Any

import anyio
import msgspec

from senate.concurrency import background
from senate.errors import ConfigError, StoreError
from senate.store.database import PAGE_BYTES, Job, Row, T, pending_migrations
from senate.store.signals import Signals

APPLICATION_ID = 0x53454E41  # "SENA"
READERS = 2
BUSY_SECONDS = 30
POLL_SECONDS = 0.2


class _Transaction:
    """Its methods never suspend, so a job on it runs to its end in one step."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.topics: list[str] = []

    def run(self, job: Job[T]) -> T:
        try:
            job(self).__await__().send(None)
        except StopIteration as finished:
            result: T = finished.value
            return result
        raise RuntimeError("a store job awaited something other than its transaction")

    async def execute(self, sql: str, *arguments: object) -> int:
        return self._connection.execute(sql, arguments).rowcount

    async def execute_many(self, sql: str, rows: Iterable[Row]) -> None:
        self._connection.executemany(sql, rows)

    async def one(self, sql: str, *arguments: object) -> Row | None:
        rows = await self.all(sql, *arguments)
        return rows[0] if rows else None

    async def all(self, sql: str, *arguments: object) -> Sequence[Row]:
        return self._connection.execute(sql, arguments).fetchall()

    async def page(self, sql: str, *arguments: object) -> tuple[Sequence[Row], bool]:
        rows: list[Row] = []
        size = 0
        with closing(self._connection.execute(sql, arguments)) as cursor:
            for row in cursor:
                size += len(row[-1])
                if rows and size > PAGE_BYTES:
                    return rows, True
                rows.append(row)
        return rows, False

    def signal(self, topic: str) -> None:
        self.topics.append(topic)


class _Write(msgspec.Struct):
    job: Job[Any]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    topics: list[str] = []


class SqliteDatabase:
    dialect = "sqlite"

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self.signals = Signals()
        self._path = path
        self._loop = asyncio.get_running_loop()
        self._writer = connect()
        _migrate(self._writer, path)
        self._version = self._data_version()
        # Bounded by its callers: each waits for its write.
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        for _ in range(READERS):
            self._readers.put(connect())
        self._threads = ThreadPoolExecutor(READERS + 1, "senate-store")
        self._threads.submit(self._keep_writing)

    def close(self) -> None:
        self._writes.put(None)
        self._threads.shutdown()

    async def read(self, job: Job[T]) -> T:
        return await self._loop.run_in_executor(self._threads, self._read, job)

    async def write(self, job: Job[T]) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        self._writes.put(_Write(job, done))
        return await done

    async def follow_other_processes(self) -> None:
        """Commands share this file, and SQLite has no way to announce their writes."""
        while True:
            await anyio.sleep(POLL_SECONDS)
            try:
                version = await self.write(lambda tx: tx.one("PRAGMA data_version"))
            except StoreError:
                continue  # Whoever has something to write reports it.
            if version != self._version:
                self._version = version
                self.signals.fire_all()

    def _data_version(self) -> Row | None:
        version: Row | None = self._writer.execute("PRAGMA data_version").fetchone()
        return version

    def _read(self, job: Job[T]) -> T:
        connection = self._readers.get()
        try:
            with _transaction(connection, "BEGIN"):
                return _Transaction(connection).run(job)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            self._readers.put(connection)

    def _keep_writing(self) -> None:
        while True:
            taken = [self._writes.get()]
            while not self._writes.empty():
                taken.append(self._writes.get())
            writes = [write for write in taken if write is not None]
            self._commit(writes)
            self._loop.call_soon_threadsafe(self._announce, writes)
            if len(writes) < len(taken):
                return

    def _commit(self, writes: list[_Write]) -> None:
        try:
            with _transaction(self._writer, "BEGIN IMMEDIATE"):
                for write in writes:
                    self._apply(write)
        except Exception as error:
            # Nothing was committed. One job's trouble must not become the others', unless it is a
            # lock that each would wait for in turn.
            locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            for write in writes:
                if len(writes) > 1 and not locked:
                    self._commit([write])
                else:
                    write.error = (
                        self._failure(error) if isinstance(error, sqlite3.Error) else error
                    )

    def _apply(self, write: _Write) -> None:
        transaction = _Transaction(self._writer)
        changes = self._writer.total_changes
        try:
            write.result, write.error = transaction.run(write.job), None
            write.topics = transaction.topics
        except Exception as error:
            # A job that refuses before it has written needs no rollback, so none pays for a
            # savepoint.
            if isinstance(error, sqlite3.Error) or self._writer.total_changes != changes:
                raise
            write.error = error

    def _announce(self, writes: list[_Write]) -> None:
        for write in writes:
            if write.error is not None:
                if not write.done.done():
                    write.done.set_exception(write.error)
                continue
            if not write.done.done():
                write.done.set_result(write.result)
            for topic in write.topics:
                self.signals.fire(topic)

    def _failure(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"the store failed: {error}; check the disk that holds {self._path.name}")


@asynccontextmanager
async def open_sqlite(
    path: Path, exclusive: Callable[[], AbstractContextManager[object]]
) -> AsyncIterator[SqliteDatabase]:
    """`exclusive` keeps other processes out, as SQLite fails two that set up a new file at once."""
    with ExitStack() as stack:
        try:
            with exclusive():
                if not path.exists():
                    # SQLite gives its log files the mode of this one.
                    path.touch(mode=0o600)
                database = SqliteDatabase(
                    path, lambda: stack.enter_context(closing(_connect(path)))
                )
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open the store {path}: {error}") from error
        stack.callback(database.close)
        async with background(database.follow_other_processes):
            yield database


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


@contextmanager
def _transaction(connection: sqlite3.Connection, begin: str) -> Iterator[None]:
    connection.execute(begin)
    try:
        yield
        connection.commit()
    except BaseException:
        connection.rollback()
        raise


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    with _transaction(connection, "BEGIN IMMEDIATE"):
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (tables,) = connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()
        if tables and application != APPLICATION_ID:
            raise ConfigError(f"{path} is another program's database; choose another file")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        for reached, script in pending_migrations("sqlite", version):
            # Not `executescript`, which would commit first and let another process in.
            statement = ""
            for line in script.splitlines(keepends=True):
                statement += line
                if sqlite3.complete_statement(statement):
                    connection.execute(statement)
                    statement = ""
            connection.execute(f"PRAGMA user_version = {reached}")
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute("PRAGMA journal_mode = WAL")
