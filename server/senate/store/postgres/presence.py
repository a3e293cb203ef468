"""The one connection that stands for this process: it holds its locks and carries its signals.

A signal is sent after its transaction, not in it, because PostgreSQL commits the transactions that
notify one at a time. So a signal can be lost, and whenever one may have been, every topic fires.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b

import anyio
import asyncpg

from senate.errors import ConfigError
from senate.store.owners import SERVER, Role, new_owner
from senate.store.postgres.connection import FAILURES, Connection, Connector, describe
from senate.store.signals import Bell, Signals

logger = logging.getLogger(__name__)

CHANNEL = "senate"
EVERY_TOPIC = ""
MAX_PAYLOAD_BYTES = 7999
PING_SECONDS = 2
# After this much silence, each end takes the other for dead.
SILENCE_SECONDS = 10
RECONNECT_SECONDS = 0.25
# Makes up for a process that died between a commit and its signal.
REREAD_SECONDS = 30

IS_LOCKED = (
    "SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database"
    " WHERE locktype = 'advisory' AND granted AND datname = current_database()"
    " AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ?"
)


def lock_key(name: str) -> int:
    return int.from_bytes(blake2b(f"senate:{name}".encode(), digest_size=7).digest())


class Presence:
    def __init__(self, connector: Connector, role: Role) -> None:
        self.signals = Signals()
        self.owner = new_owner(role)
        self._connector = connector
        self._role = role
        self._connection: Connection | None = None
        self._own_backend = 0
        self._unsent: set[str] = set()
        self._due = Bell()
        self._sending = asyncio.Lock()

    def is_connected(self) -> bool:
        return self._connection is not None

    def announce(self, topics: Iterable[str]) -> None:
        """Fire these topics here, and soon in every other process."""
        for topic in topics:
            self.signals.fire(topic)
            if self._connection is not None:
                self._unsent.add(topic if len(topic.encode()) <= MAX_PAYLOAD_BYTES else EVERY_TOPIC)
                self._due.ring()

    async def connect(self) -> None:
        connection = await self._connector.connect(
            idle_session_timeout=f"{SILENCE_SECONDS}s", lock_timeout="2s"
        )
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._take_locks(connection)
                await connection.add_listener(CHANNEL, self._hear)
                # Behind a pooler, the id that came with the connection is not the server's.
                self._own_backend = await connection.fetchval("SELECT pg_backend_pid()")
        except BaseException:
            connection.terminate()
            raise
        connection.add_termination_listener(lambda _: self._due.ring())
        self._connection = connection

    async def keep(self) -> None:
        reread_at = anyio.current_time() + REREAD_SECONDS
        while True:
            with anyio.move_on_after(PING_SECONDS):
                await self._due.wait()
            try:
                await self._send()
            except FAILURES as error:
                logger.warning("lost the store %s: %s", self._connector.address, describe(error))
                await self._reconnect()
            if anyio.current_time() > reread_at:
                reread_at = anyio.current_time() + REREAD_SECONDS
                self.signals.fire_all()

    async def flush(self) -> None:
        """For a process that is about to end."""
        with suppress(*FAILURES):
            await self._send()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

    async def _take_locks(self, connection: Connection) -> None:
        """Replicas share the lock that a lone server holds by itself."""
        try:
            await connection.execute("SELECT pg_advisory_lock($1)", lock_key(self.owner))
            if self._role is Role.REPLICA:
                await connection.execute("SELECT pg_advisory_lock_shared($1)", lock_key(SERVER))
        except asyncpg.LockNotAvailableError:
            raise ConfigError(
                f"another server is using {self._connector.address}; stop it, choose another "
                "--store, or give every server the same [cluster] table"
            ) from None

    async def _send(self) -> None:
        """With nothing to send, this is the ping."""
        async with self._sending, asyncio.timeout(SILENCE_SECONDS):
            if self._connection is not None:
                topics, self._unsent = list(self._unsent), set()
                sql = "SELECT count(pg_notify($1, topic)) FROM unnest($2::text[]) AS topic"
                await self._connection.execute(sql, CHANNEL, topics)

    def _hear(self, _: object, sender: int, __: str, topic: object) -> None:
        if sender == self._own_backend:
            return
        if topic == EVERY_TOPIC:
            self.signals.fire_all()
        else:
            self.signals.fire(str(topic))

    async def _reconnect(self) -> None:
        self.close()
        while self._connection is None:
            try:
                await self.connect()
            except ConfigError as error:
                logger.error("%s", error)
                await anyio.sleep(SILENCE_SECONDS)
            except FAILURES:
                await anyio.sleep(RECONNECT_SECONDS)
        logger.info("the store is back")
        self.signals.fire_all()
        self.announce([EVERY_TOPIC])
