"""From the store's location to an open store."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from senate.config import Config
from senate.errors import ConfigError, needs_extra
from senate.store.owners import LockFiles, Role, Store
from senate.store.sqlite import open_sqlite


def open_store(config: Config, role: Role) -> AbstractAsyncContextManager[Store]:
    """No error quotes a URL, which may hold a password."""
    location = config.store.location or str(platformdirs.user_data_path("senate") / "senate.db")
    if location.startswith(("postgresql://", "postgres://")):
        require_cluster_extra("asyncpg", "a PostgreSQL store")
        from senate.store.postgres import open_postgres

        return open_postgres(location, role, config.store.connections)
    if "://" in location:
        raise ConfigError("the store's URL is of an unknown kind; begin it with postgresql://")
    # Consoles also give `host=... password=...`, which must not become the name of a file.
    if re.search(r"(^|[\s;])(host|server|dbname|password)\s*=", location, re.IGNORECASE):
        raise ConfigError(
            "the store is given as keywords; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
        )
    if role is Role.REPLICA:
        raise ConfigError(
            "[cluster] needs a store that all replicas share, and SQLite is one machine's; pass "
            "--store postgresql://USER@HOST/DATABASE, or remove [cluster]"
        )
    return _open_file(Path(location).expanduser(), role)


def require_cluster_extra(module: str, needed_by: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(needs_extra(needed_by, "cluster"))


@asynccontextmanager
async def _open_file(path: Path, role: Role) -> AsyncIterator[Store]:
    locks = LockFiles(path)
    with locks.hold(role) as owner:
        async with open_sqlite(path, locks.exclusive) as database:
            yield Store(database, owner, locks.is_alive, is_reachable=lambda: True)
