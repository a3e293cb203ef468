"""The table of runs: how each begins, changes hands and ends."""

import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from senate import v1 as pb
from senate.errors import RequestIdReusedError, WrongStateError, quote
from senate.store import events
from senate.store.database import Database, Row, Transaction
from senate.store.events import ENDED, Group, no_such_run

CANCELS = "cancels"
UNFINISHED = f"state IN ({pb.RUN_STATE_QUEUED}, {pb.RUN_STATE_RUNNING})"
# In a cluster, a run that only waits is parked on no replica, until an answer or a cancel wakes it.
PARKED, WOKEN = 1, 2
WAKE = f"parking = CASE parking WHEN {PARKED} THEN {WOKEN} ELSE parking END"
DUE = f"(state = {pb.RUN_STATE_QUEUED} OR parking = {WOKEN})"


class StoredRun(msgspec.Struct):
    """All that an execution needs, besides the events."""

    tenant: str
    spec: pb.RunSpec
    flow: pb.Node
    summary: pb.Run
    text_deltas: bool
    bound_to_call: bool
    traceparent: str
    epoch: int = 1
    last_sequence: int = 1
    cancel_requested: bool = False
    # The run's only group of events, if it was created just now.
    first_group: Group | None = None

    @property
    def id(self) -> str:
        return self.summary.id

    @property
    def belongs_to_call(self) -> bool:
        """A later attempt was begun by `ResumeRun`, and outlives it."""
        return self.bound_to_call and self.summary.attempt == 1


class Holder(NamedTuple):
    owner: str
    epoch: int
    # It waits for a replica, and none has it.
    due: bool
    cancel_requested: bool


def new_run_id() -> str:
    return _id_prefix(time.time()) + secrets.token_hex(9)


def _id_prefix(seconds: float) -> str:
    return f"{int(max(seconds, 0) * 1_000_000):014x}"


class RunTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, run: StoredRun, request_id: str, owner: str) -> str:
        """Store a new run and give its id, or else the id of the run that this request repeats."""
        run_id, state = run.id, run.summary.state
        summary, labels = run.summary.SerializeToString(), dict(run.spec.labels)
        flow, spec = run.flow.SerializeToString(), run.spec.SerializeToString()
        first = Group(1, 1, events.encode(pb.Event(run_started=pb.RunStarted()), 1))
        run.first_group = first

        async def create(tx: Transaction) -> str:
            while not await tx.execute(
                "INSERT INTO runs (id, tenant, request_id, state, epoch, owner, last_sequence,"
                " summary) VALUES (?, ?, ?, ?, 1, ?, 1, ?) ON CONFLICT DO NOTHING",
                *(run_id, run.tenant, request_id or None, state, owner, summary),
            ):
                # Unless that run has been deleted in the meantime.
                if repeated := await _repeated(tx, run.tenant, request_id, run.spec):
                    return repeated
            await tx.execute(
                "INSERT INTO run_specs VALUES (?, ?, ?, ?, ?, ?)",
                *(
                    run_id,
                    int(run.text_deltas),
                    int(run.bound_to_call),
                    run.traceparent,
                    flow,
                    spec,
                ),
            )
            if labels:
                rows = [(run_id, *label) for label in labels.items()]
                await tx.execute_many("INSERT INTO run_labels VALUES (?, ?, ?)", rows)
            await events.insert(tx, run_id, [first])
            return run_id

        return await self._database.write(create)

    async def find_repeated(self, tenant: str, request_id: str, spec: pb.RunSpec) -> str | None:
        return await self._database.read(lambda tx: _repeated(tx, tenant, request_id, spec))

    async def load(self, tenant: str, run_id: str) -> StoredRun:
        async def load(tx: Transaction) -> StoredRun:
            if not await tx.one("SELECT 1 FROM runs WHERE id = ? AND tenant = ?", run_id, tenant):
                raise no_such_run(run_id)
            return await _load(tx, run_id)

        return await self._database.read(load)

    async def unfinished(self, owner: str) -> Sequence[Row]:
        """The id and epoch of each run that an owner left behind."""
        sql = f"SELECT id, epoch FROM runs WHERE {UNFINISHED} AND owner = ? ORDER BY id"
        return await self._database.read(lambda tx: tx.all(sql, owner))

    async def holder(self, run_id: str) -> Holder | None:
        """None if the run has ended."""
        sql = (
            f"SELECT owner, epoch, {DUE}, cancel_requested FROM runs WHERE id = ? AND {UNFINISHED}"
        )
        row = await self._database.read(lambda tx: tx.one(sql, run_id))
        return Holder(row[0], row[1], bool(row[2]), bool(row[3])) if row else None

    async def claim(self, run_id: str, epoch: int, owner: str) -> StoredRun | None:
        """Take a run over, which fences its last execution. None if another was quicker."""

        async def claim(tx: Transaction) -> StoredRun | None:
            claimed = await tx.execute(
                "UPDATE runs SET epoch = epoch + 1, owner = ?, state = ?, parking = 0"
                f" WHERE id = ? AND epoch = ? AND {UNFINISHED}",
                *(owner, pb.RUN_STATE_RUNNING, run_id, epoch),
            )
            if not claimed:
                return None
            run = await _load(tx, run_id)
            # Its call ended with the process that had it.
            run.cancel_requested |= run.belongs_to_call
            return run

        return await self._database.write(claim)

    async def was_resumed_by(self, run_id: str, request_id: str) -> bool:
        sql = "SELECT 1 FROM resume_requests WHERE run_id = ? AND request_id = ?"
        return bool(await self._database.read(lambda tx: tx.one(sql, run_id, request_id)))

    async def resume(self, run: StoredRun, request: pb.ResumeRunRequest, owner: str) -> bool:
        """Turn a loaded run into its next attempt. False if it has changed since it was loaded."""
        summary = run.summary
        summary.attempt += 1
        summary.ClearField("error")
        summary.ClearField("finish_time")
        run.epoch += 1
        run.last_sequence += 1
        resumed = pb.RunResumed(
            attempt=summary.attempt,
            limits=request.limits,
            retry_failed_items=request.retry_failed_items,
        )
        sequence = run.last_sequence
        group = Group(sequence, sequence, events.encode(pb.Event(run_resumed=resumed), sequence))

        async def resume(tx: Transaction) -> bool:
            if not await tx.execute(
                "UPDATE runs SET state = ?, epoch = ?, owner = ?, last_sequence = ?, summary = ?,"
                " finish_time = NULL WHERE id = ? AND last_sequence = ?",
                *(summary.state, run.epoch, owner, sequence, summary.SerializeToString()),
                *(run.id, sequence - 1),
            ):
                return False
            if request.request_id:
                sql = "INSERT INTO resume_requests VALUES (?, ?)"
                await tx.execute(sql, run.id, request.request_id)
            await events.insert(tx, run.id, [group])
            return True

        return await self._database.write(resume)

    async def request_cancel(self, tenant: str, run_id: str) -> bool:
        """False if the tenant has no such unfinished run."""

        async def request(tx: Transaction) -> bool:
            sql = f"UPDATE runs SET cancel_requested = 1, {WAKE} WHERE id = ? AND tenant = ?"
            if requested := await tx.execute(f"{sql} AND {UNFINISHED}", run_id, tenant):
                tx.signal(CANCELS)
            return bool(requested)

        return await self._database.write(request)

    async def cancel_requests(self) -> list[str]:
        sql = "SELECT id FROM runs WHERE cancel_requested = 1"
        return [run_id for (run_id,) in await self._database.read(lambda tx: tx.all(sql))]

    async def delete(self, tenant: str, run_id: str) -> None:
        async def delete(tx: Transaction) -> None:
            this_run = "FROM runs WHERE id = ? AND tenant = ?"
            if await tx.execute(f"DELETE {this_run} AND NOT {UNFINISHED}", run_id, tenant):
                tx.signal(events.topic(run_id))
            elif await tx.one(f"SELECT 1 {this_run}", run_id, tenant):
                raise WrongStateError(f"run {run_id} has not ended; cancel it first")
            else:
                raise no_such_run(run_id)

        await self._database.write(delete)

    async def delete_ended_before(self, seconds: float) -> None:
        """A few at a time, so that other writes get their turns."""
        old = "id < ? AND finish_time < ?"
        sql = (
            "DELETE FROM runs WHERE finish_time IS NOT NULL"
            f" AND id IN (SELECT id FROM runs WHERE {old} LIMIT 20)"
        )
        prefix = _id_prefix(seconds)
        while await self._database.write(lambda tx: tx.execute(sql, prefix, int(seconds))):
            pass


async def _repeated(tx: Transaction, tenant: str, request_id: str, spec: pb.RunSpec) -> str | None:
    row = await tx.one(
        "SELECT id, spec FROM runs JOIN run_specs ON run_id = id"
        " WHERE tenant = ? AND request_id = ?",
        *(tenant, request_id),
    )
    if row is None:
        return None
    if pb.RunSpec.FromString(row[1]) != spec:
        raise RequestIdReusedError(
            f"request_id {quote(request_id)} started run {row[0]} with another spec; use a new id"
        )
    return str(row[0])


async def _load(tx: Transaction, run_id: str) -> StoredRun:
    (row,) = await tx.all(
        "SELECT tenant, spec, flow, summary, state, text_deltas, bound_to_call, traceparent, epoch,"
        " last_sequence, cancel_requested FROM runs JOIN run_specs ON run_id = id WHERE id = ?",
        run_id,
    )
    tenant, spec, flow, summary, state, deltas, bound, traceparent, epoch, sequence, cancel = row
    run = pb.Run.FromString(summary)
    run.state = state
    return StoredRun(
        tenant=tenant,
        spec=pb.RunSpec.FromString(spec),
        flow=pb.Node.FromString(flow),
        summary=run,
        text_deltas=bool(deltas),
        bound_to_call=bool(bound),
        traceparent=traceparent,
        epoch=epoch,
        last_sequence=sequence,
        cancel_requested=bool(cancel) and state not in ENDED,
    )
