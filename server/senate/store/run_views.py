"""Runs as callers read them."""

from senate import v1 as pb
from senate.store import calls, events
from senate.store.database import Database, Transaction
from senate.store.events import ENDED, no_such_run


async def get_run(database: Database, tenant: str, run_id: str) -> pb.Run:
    async def get(tx: Transaction) -> pb.Run:
        sql = "SELECT state, last_sequence, summary FROM runs WHERE id = ? AND tenant = ?"
        if (row := await tx.one(sql, run_id, tenant)) is None:
            raise no_such_run(run_id)
        state, sequence, summary = row
        if state in ENDED:
            return (await events.last(tx, run_id, sequence)).run_finished.run
        return await read_summary(tx, state, summary)

    return await database.read(get)


async def read_summary(tx: Transaction, state: pb.RunState.ValueType, summary: bytes) -> pb.Run:
    run = pb.Run.FromString(summary)
    run.state = state
    if state == pb.RUN_STATE_RUNNING and (waiting := await calls.waiting(tx, run.id)):
        run.state = pb.RUN_STATE_WAITING
        run.waiting_calls.extend(waiting)
    return run
