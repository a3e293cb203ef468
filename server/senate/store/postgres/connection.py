"""Connections to PostgreSQL, and its errors, in which the URL's password never appears."""

import asyncio
import ssl
from contextlib import ExitStack
from typing import TypeAlias

import asyncpg

from senate.errors import ConfigError
from senate.store.postgres.url import MALFORMED, read_url

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
SCHEMA = "senate"

_SETTINGS = {
    "search_path": SCHEMA,
    # A process that freezes or vanishes in a transaction must not keep its runs and boards locked.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "10s",
}
_POOLER_PROBES = 5


class Connector:
    def __init__(self, url: str) -> None:
        self._url = read_url(url)
        self.address = self._url.address

    async def connect(self, **settings: str) -> Connection:
        """The settings are made after connecting, since a pooler refuses or drops them before."""
        async with asyncio.timeout(self._url.connect_seconds):
            connection = await self._open()
            try:
                statements = (f"SET {name} = '{to}'" for name, to in (_SETTINGS | settings).items())
                await connection.execute(";".join(statements))
            except BaseException:
                connection.terminate()
                raise
        return connection

    async def refuse_transaction_pooler(self) -> None:
        """Locks, `LISTEN` and settings belong to a session, which such a pooler shares out.

        Call this first, or those would be left behind in the sessions of the pooler's other users.
        """
        with ExitStack() as stack:
            async with asyncio.timeout(self._url.connect_seconds):
                first = await self._open(statement_cache_size=0)
                stack.callback(first.terminate)
                # A pooler makes up the process id that it gives a client.
                if await _session_of(first) == first.get_server_pid():
                    return
            async with asyncio.timeout(self._url.connect_seconds):
                second = await self._open(statement_cache_size=0)
                stack.callback(second.terminate)
                seen = {
                    (await _session_of(first), await _session_of(second))
                    for _ in range(_POOLER_PROBES)
                }
        if len(seen) > 1 or len(set(seen.pop())) == 1:
            raise ConfigError(
                f"{self.address} is a pooler in transaction mode, and Senate needs LISTEN and "
                "advisory locks; use session mode, or the database's direct address"
            )

    async def _open(self, statement_cache_size: int = 100) -> Connection:
        try:
            return await asyncpg.connect(
                self._url.dsn,
                ssl=self._url.tls,
                timeout=self._url.connect_seconds,  # type: ignore[arg-type]
                statement_cache_size=statement_cache_size,
            )
        except ssl.SSLError:  # A refused certificate is a `ValueError` too.
            raise
        except asyncpg.ClientConfigurationError as error:
            raise ConfigError(f"the store's URL: {describe(error)}") from None
        except (ValueError, OverflowError, IndexError):
            # The driver's own words are left out, because they quote what it could not read.
            raise ConfigError(MALFORMED) from None


async def _session_of(connection: Connection) -> int:
    async with connection.transaction():
        # Some proxies give a client a session of its own only once it has set something.
        await connection.execute("SET senate.probe = on")
        process: int = await connection.fetchval("SELECT pg_backend_pid()")
    return process


def describe(error: BaseException) -> str:
    """The first line alone, as the details below it can quote a row."""
    return str(error).partition("\n")[0] or "no answer in time"


def remedy(error: BaseException) -> str:
    """What to do about a failure to connect."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            "use the host's name as its certificate has it, and set sslrootcert to the PEM file "
            "of the authority that signed it"
        )
    if isinstance(error, ssl.SSLError):
        return "check the PEM files in sslrootcert, sslcert and sslkey"
    if isinstance(error, TimeoutError):
        return "check --store and, behind a pooler, the pool's size; or raise connect_timeout"
    if isinstance(error, asyncpg.UndefinedObjectError):
        return "check the URL's options, and that PostgreSQL is version 14 or later"
    if isinstance(error, asyncpg.PostgresError):
        return "check the URL's user, password, database and options"
    return "check --store, and that PostgreSQL 14 or later runs there"
