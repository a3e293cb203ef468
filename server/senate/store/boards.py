"""Blackboards: their entries and their history of changes, inside one transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from senate import v1 as pb
from senate.errors import HistoryGoneError, NotFoundError, RevisionMismatchError, quote
from senate.store.database import Row, Transaction

MAX_NAME_CHARS = 256
MAX_VALUE_BYTES = 1 << 20
# A range, unlike LIKE, uses the index and has no special characters.
_HAS_PREFIX = "key >= ? AND key <= ?"


def _prefix_range(prefix: str) -> tuple[str, str]:
    return prefix, prefix + "\U0010ffff" * MAX_NAME_CHARS


class BoardName(NamedTuple):
    tenant: str
    name: str

    @property
    def topic(self) -> str:
        return f"board:{self.tenant}:{self.name}"


class Board:
    """One board as a transaction sees it. One that was never written to is empty."""

    def __init__(self, tx: Transaction, name: BoardName, row: Row | None) -> None:
        self._tx = tx
        self._name = name
        self._id: int
        self.revision: int
        self._history_after: int
        self._id, self.revision, self._history_after = row or (-1, 0, 0)
        self._changes: list[Row] = []
        # By key: the puts that will share one statement, if nothing needs the entries first.
        self._unwritten: dict[str, Row] = {}

    @classmethod
    async def for_reading(cls, tx: Transaction, name: BoardName) -> "Board":
        sql = "SELECT id, revision, history_after FROM boards WHERE tenant = ? AND name = ?"
        return cls(tx, name, await tx.one(sql, *name))

    @classmethod
    async def for_writing(
        cls, tx: Transaction, name: BoardName, run_id: str | None = None
    ) -> "Board":
        """Lock the board, creating it if need be. With a run's id, it is deleted with that run."""
        row = await tx.one(
            "INSERT INTO boards (tenant, name, run_id) VALUES (?, ?, ?)"
            " ON CONFLICT (tenant, name) DO UPDATE SET revision = boards.revision"
            " RETURNING id, revision, history_after",
            *(*name, run_id),
        )
        return cls(tx, name, row)

    async def find(self, key: str) -> pb.Entry | None:
        await self._write_entries()
        sql = "SELECT entry FROM board_entries WHERE board_id = ? AND key = ?"
        row = await self._tx.one(sql, self._id, key)
        return pb.Entry.FromString(row[0]) if row else None

    async def get(self, key: str) -> pb.Entry:
        if (entry := await self.find(key)) is None:
            raise NotFoundError(f"board {quote(self._name.name)} has no key {quote(key)}")
        return entry

    async def has_any(self, prefix: str) -> bool:
        await self._write_entries()
        sql = f"SELECT 1 FROM board_entries WHERE board_id = ? AND {_HAS_PREFIX} LIMIT 1"
        return bool(await self._tx.one(sql, self._id, *_prefix_range(prefix)))

    async def keys(self, most: int) -> list[str]:
        await self._write_entries()
        sql = "SELECT key FROM board_entries WHERE board_id = ? ORDER BY key LIMIT ?"
        return [key for (key,) in await self._tx.all(sql, self._id, most)]

    async def page(self, prefix: str, after_key: str) -> pb.ListResponse:
        await self._write_entries()
        rows, more = await self._tx.page(
            f"SELECT entry FROM board_entries WHERE board_id = ? AND {_HAS_PREFIX} AND key > ?"
            " ORDER BY key",
            *(self._id, *_prefix_range(prefix), after_key),
        )
        entries = _entries(rows)
        token = entries[-1].key if more else ""
        return pb.ListResponse(entries=entries, revision=self.revision, next_page_token=token)

    async def snapshot(self, prefix: str, after: int, until: int) -> pb.Changes:
        """A page of the entries that were last written between two revisions."""
        await self._write_entries()
        return await self._between("board_entries", prefix, after, until)

    async def changes(self, prefix: str, after: int) -> pb.Changes:
        self.check_history(after)
        return await self._between("board_changes", prefix, after, self.revision)

    def check_history(self, after: int) -> None:
        if not self._history_after <= after <= self.revision:
            raise HistoryGoneError(
                f"board {quote(self._name.name)} can be watched after revisions "
                f"{self._history_after} to {self.revision}, not {after}; watch without a revision "
                "to start from the current entries"
            )

    async def put(self, key: str, value: str, writer: str, expected: int | None = None) -> pb.Entry:
        await self._expect(key, expected)
        entry = pb.Entry(key=key, value=value, writer=writer)
        data = self._record(entry)
        self._unwritten[key] = (self._id, key, self.revision, data)
        return entry

    async def delete(self, key: str, writer: str, expected: int | None = None) -> None:
        await self._expect(key, expected)
        await self._write_entries()
        sql = "DELETE FROM board_entries WHERE board_id = ? AND key = ?"
        if await self._tx.execute(sql, self._id, key):
            self._record(pb.Entry(key=key, writer=writer, deleted=True))

    async def clear(self, writer: str) -> None:
        """Delete every entry, and every earlier change, since those hold the values too."""
        await self._write_entries()
        await self._forget(self.revision)
        sql = "DELETE FROM board_entries WHERE board_id = ? RETURNING key"
        for key in sorted(key for (key,) in await self._tx.all(sql, self._id)):
            self._record(pb.Entry(key=key, writer=writer, deleted=True))

    async def save(self, history: int) -> None:
        """End the writes, keeping at least this many of the latest changes."""
        if not self._changes:
            return
        await self._write_entries()
        await self._tx.execute_many("INSERT INTO board_changes VALUES (?, ?, ?, ?)", self._changes)
        sql = "UPDATE boards SET revision = ? WHERE id = ?"
        await self._tx.execute(sql, self.revision, self._id)
        # Trimming in steps spares most writes the work.
        if self.revision - self._history_after > history + min(history, 1000):
            await self._forget(self.revision - history)
        self._tx.signal(self._name.topic)

    async def _write_entries(self) -> None:
        if self._unwritten:
            rows, self._unwritten = self._unwritten.values(), {}
            await self._tx.execute_many(
                "INSERT INTO board_entries VALUES (?, ?, ?, ?) ON CONFLICT (board_id, key)"
                " DO UPDATE SET revision = excluded.revision, entry = excluded.entry",
                rows,
            )

    def _record(self, entry: pb.Entry) -> bytes:
        self.revision += 1
        entry.revision = self.revision
        data = entry.SerializeToString()
        self._changes.append((self._id, self.revision, entry.key, data))
        return data

    async def _expect(self, key: str, expected: int | None) -> None:
        if expected is None:
            return
        await self._write_entries()
        sql = "SELECT revision FROM board_entries WHERE board_id = ? AND key = ?"
        (actual,) = await self._tx.one(sql, self._id, key) or (0,)
        if actual != expected:
            state = f"has revision {actual}" if actual else "is absent"
            raise RevisionMismatchError(
                f"key {quote(key)} {state}, and revision {expected} was expected; read it again"
            )

    async def _forget(self, until: int) -> None:
        sql = "DELETE FROM board_changes WHERE board_id = ? AND revision <= ?"
        await self._tx.execute(sql, self._id, until)
        await self._tx.execute("UPDATE boards SET history_after = ? WHERE id = ?", until, self._id)
        self._history_after = until

    async def _between(self, table: str, prefix: str, after: int, until: int) -> pb.Changes:
        rows, more = await self._tx.page(
            f"SELECT entry FROM {table} WHERE board_id = ? AND revision > ? AND revision <= ?"
            " AND substr(key, 1, ?) = ? ORDER BY revision",
            *(self._id, after, until, len(prefix), prefix),
        )
        entries = _entries(rows)
        return pb.Changes(entries=entries, revision=entries[-1].revision if more else until)


def _entries(rows: Sequence[Row]) -> list[pb.Entry]:
    return [pb.Entry.FromString(entry) for (entry,) in rows]
