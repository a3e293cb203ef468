"""A run's events, stored in groups, each in the bytes that go to a watcher."""

import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp

from senate import v1 as pb
from senate.errors import NotFoundError, quote
from senate.store.database import Database, Transaction

ENDED = frozenset({pb.RUN_STATE_SUCCEEDED, pb.RUN_STATE_FAILED, pb.RUN_STATE_CANCELLED})


class Group(NamedTuple):
    """Consecutive events. Groups' `data`, end to end, are one `WatchRunResponse`."""

    first: int
    last: int
    data: bytes

    def events(self) -> Sequence[pb.Event]:
        return pb.WatchRunResponse.FromString(self.data).events


def encode(event: pb.Event, sequence: int) -> bytes:
    """Number the event, stamp it, and give it as a group's data."""
    event.sequence = sequence
    stamp(event.time)
    data = event.SerializeToString()
    return _field_head(len(data)) + data


def stamp(moment: Timestamp) -> None:
    """`GetCurrentTime`, without its detour through `datetime`."""
    moment.seconds, moment.nanos = divmod(time.time_ns(), 1_000_000_000)


@functools.lru_cache(maxsize=4096)
def _field_head(size: int) -> bytes:
    """Protobuf's tag and length for one of `events`. To wrap it in a message would copy it."""
    head = bytearray([pb.WatchRunResponse.EVENTS_FIELD_NUMBER << 3 | 2])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes((*head, size))


def join(groups: Sequence[Group], after: int) -> Group:
    """The events of these groups that follow a sequence number."""
    parts = [group.data for group in groups]
    if (seen := after + 1 - groups[0].first) > 0:
        parts[0] = pb.WatchRunResponse(events=groups[0].events()[seen:]).SerializeToString()
    return Group(after + 1, groups[-1].last, b"".join(parts))


def topic(run_id: str) -> str:
    return f"events:{run_id}"


def no_such_run(run_id: str) -> NotFoundError:
    return NotFoundError(f"there is no run {quote(run_id)}")


async def insert(tx: Transaction, run_id: str, groups: Sequence[Group]) -> None:
    for group in groups:
        await tx.execute("INSERT INTO events VALUES (?, ?, ?, ?)", run_id, *group)
    tx.signal(topic(run_id))


async def last(tx: Transaction, run_id: str, sequence: int) -> pb.Event:
    sql = "SELECT first_sequence, last_sequence, events FROM events"
    (row,) = await tx.all(f"{sql} WHERE run_id = ? AND last_sequence = ?", run_id, sequence)
    return Group(*row).events()[-1]


class Page(msgspec.Struct):
    # None if nothing follows yet.
    group: Group | None
    # The run has ended, and nothing follows this page.
    ended: bool


async def read_page(database: Database, tenant: str, run_id: str, after: int) -> Page:
    async def read(tx: Transaction) -> Page:
        run = await tx.one("SELECT state FROM runs WHERE id = ? AND tenant = ?", run_id, tenant)
        if run is None:
            raise no_such_run(run_id)
        rows, more = await tx.page(
            "SELECT first_sequence, last_sequence, events FROM events"
            " WHERE run_id = ? AND last_sequence > ? ORDER BY last_sequence",
            run_id,
            after,
        )
        group = join([Group(*row) for row in rows], after) if rows else None
        return Page(group, run[0] in ENDED and not more)

    return await database.read(read)
