"""Pages of runs, newest first."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from senate import v1 as pb
from senate.store.database import PAGE_BYTES, Database, Transaction
from senate.store.run_views import read_summary

_AFTER_EVERY_ID = "g"
_SAMPLE = 500


def is_page_token(token: str) -> bool:
    """A token is the id of the last run on the page before, or empty."""
    return re.fullmatch("([0-9a-f]{32})?", token) is not None


async def list_runs(
    database: Database, tenant: str, request: pb.ListRunsRequest, size: int
) -> pb.ListRunsResponse:
    async def read(tx: Transaction) -> pb.ListRunsResponse:
        if database.dialect == "postgresql":
            # While its statistics lag a growing table, it would sort all matches to give a page.
            await tx.one("SELECT set_config('enable_sort', 'off', true)")
        sql, arguments = await _query(tx, tenant, request)
        rows, more = await tx.page(sql, *arguments, size + 1)
        page = pb.ListRunsResponse()
        room = PAGE_BYTES
        for state, summary in rows[:size]:
            run = await read_summary(tx, state, summary)
            room -= run.ByteSize()
            if page.runs and room < 0:
                break
            page.runs.append(run)
        if more or len(page.runs) < len(rows):
            page.next_page_token = page.runs[-1].id
        return page

    return await database.read(read)


class _Filter(NamedTuple):
    """One with an index, which gives the ids of the runs that pass it in order."""

    table: str
    id: str
    condition: str
    arguments: tuple[object, ...]

    def walk(self, columns: str, tests: Sequence[str] = ()) -> str:
        where = " AND ".join((self.condition, f"{self.id} < ?", *tests))
        return f"SELECT {columns} FROM {self.table} AS walked WHERE {where} ORDER BY {self.id} DESC"

    def test(self, run_id: str) -> str:
        return f"(SELECT 1 FROM {self.table} WHERE {self.id} = {run_id} AND {self.condition}) = 1"


async def _query(
    tx: Transaction, tenant: str, request: pb.ListRunsRequest
) -> tuple[str, list[object]]:
    """Walks the index of the rarest filter, and tests each run for the others.

    The tests are scalar subqueries, since a planner that may choose a join cannot tell a rare label
    from a common one.
    """
    before = request.page_token or _AFTER_EVERY_ID
    filters = _filters(tenant, request)
    if len(filters) > 1:
        reaches = {each: await _reach(tx, each, before) for each in filters}
        filters.sort(key=reaches.__getitem__)
    walked, *tested = filters
    run_id = f"walked.{walked.id}"
    tests = [each.test(run_id) for each in tested]
    if request.state in (pb.RUN_STATE_RUNNING, pb.RUN_STATE_WAITING):
        waits = f"(SELECT 1 FROM calls WHERE run_id = {run_id} AND waiting = 1 LIMIT 1)"
        tests.append(f"{waits} {'IS NULL' if request.state == pb.RUN_STATE_RUNNING else '= 1'}")
    columns = ["state", "summary"]
    if walked.table != "runs":
        columns = [f"(SELECT {column} FROM runs WHERE id = {run_id})" for column in columns]
    arguments = [*walked.arguments, before, *(value for each in tested for value in each.arguments)]
    return f"{walked.walk(', '.join(columns), tests)} LIMIT ?", arguments


def _filters(tenant: str, request: pb.ListRunsRequest) -> list[_Filter]:
    own = _Filter("runs", "id", "tenant = ?", (tenant,))
    if state := request.state:
        stored = pb.RUN_STATE_RUNNING if state == pb.RUN_STATE_WAITING else state
        own = _Filter("runs", "id", "tenant = ? AND state = ?", (tenant, stored))
    by_label = partial(_Filter, "run_labels", "run_id", "key = ? AND value = ?")
    return [own, *map(by_label, request.labels.items())]


async def _reach(tx: Transaction, of: _Filter, before: str) -> str:
    """The id at which a sample of the filter's runs ends. The rarest reaches furthest back."""
    row = await tx.one(f"{of.walk(of.id)} LIMIT 1 OFFSET {_SAMPLE}", *of.arguments, before)
    return str(row[0]) if row else ""
