"""The store in PostgreSQL. Importing this package needs the extra `cluster`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from senate.concurrency import background
from senate.errors import ConfigError
from senate.store.owners import Role, Store
from senate.store.postgres.connection import FAILURES, Connector, describe, remedy
from senate.store.postgres.database import PostgresDatabase
from senate.store.postgres.presence import Presence
from senate.store.postgres.schema import migrate


@asynccontextmanager
async def open_postgres(url: str, role: Role, connections: int) -> AsyncIterator[Store]:
    connector = Connector(url)
    with closing(Presence(connector, role)) as presence:
        try:
            await connector.refuse_transaction_pooler()
            await migrate(connector)
            await presence.connect()
        except FAILURES as error:
            raise ConfigError(
                f"cannot open the store {connector.address}: {describe(error)}; {remedy(error)}"
            ) from None
        with closing(PostgresDatabase(connector, presence)) as database:
            async with background(presence.keep, *[database.keep_working] * connections):
                yield Store(database, presence.owner, database.is_alive, presence.is_connected)
                await presence.flush()
