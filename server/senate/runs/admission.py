"""Accepts new runs and new attempts."""

import asyncio
import contextlib
from collections.abc import Coroutine

from anyio.abc import TaskGroup

from senate import v1 as pb
from senate.errors import (
    Fault,
    InvalidRequestError,
    OverloadedError,
    SenateError,
    ShuttingDownError,
    WrongStateError,
)
from senate.flow.check import Known
from senate.flow.limits import replaced
from senate.flow.validation import resolve
from senate.lazy import with_imports
from senate.runs.dispatcher import Dispatcher
from senate.runs.executor import Executor
from senate.store import batch_items, calls
from senate.store.database import Database
from senate.store.events import ENDED, stamp
from senate.store.runs import RunTable, StoredRun, new_run_id
from senate.telemetry.observer import traceparent


class Admission:
    def __init__(
        self,
        database: Database,
        known: Known,
        executor: Executor,
        dispatcher: Dispatcher,
        tasks: TaskGroup,
    ) -> None:
        self._database = database
        self._table = RunTable(database)
        self._known = known
        self._executor = executor
        self._dispatcher = dispatcher
        self._tasks = tasks
        self._committing: set[asyncio.Task[str]] = set()
        self._closed = False

    async def close(self) -> None:
        """Accept no more, and wait for those that are being committed."""
        self._closed = True
        if self._committing:
            await asyncio.wait(self._committing)

    async def start(
        self, tenant: str, spec: pb.RunSpec, request_id: str, *, streamed: bool, bound: bool
    ) -> str:
        """Give the id of a new run, or of the one that the request repeats.

        A `bound` run belongs to its call, which must `abandon` it if it ends first.
        """
        terms = self._dispatcher.terms(bound=bound)
        try:
            run = await with_imports(
                lambda: self._new_run(tenant, spec, streamed=streamed, bound=bound)
            )
        except (InvalidRequestError, OverloadedError):
            # A run that was accepted stays within reach, whatever has changed since.
            repeated = request_id and await self._table.find_repeated(tenant, request_id, spec)
            if not repeated:
                raise
            await self.revive(repeated)
            return repeated
        run.summary.state = terms.state

        async def commit() -> str:
            run_id = await self._table.create(run, request_id, terms.owner)
            if run_id == run.id:
                await self._dispatcher.dispatch(run)
            else:
                await self._dispatcher.revive(run_id)
            return run_id

        return await self._see_through(commit(), abandon_as=tenant if bound else None)

    async def resume(self, tenant: str, request: pb.ResumeRunRequest) -> None:
        run = await self._table.load(tenant, request.run_id)
        if request.request_id and await self._table.was_resumed_by(run.id, request.request_id):
            await self.revive(run.id)
            return
        if run.summary.state not in ENDED:
            # Reviving begins no new attempt, so it could only ignore these.
            asks_more = request.limits.ListFields() or request.retry_failed_items
            if asks_more or not await self.revive(run.id):
                raise WrongStateError(f"run {run.id} has not ended; watch it, or cancel it first")
            return
        await self._check_resumable(run, request)
        self._check_room()
        owner, run.summary.state = self._dispatcher.terms(bound=False)

        async def commit() -> str:
            if not await self._table.resume(run, request, owner):
                return ""
            await self._dispatcher.dispatch(run)
            return run.id

        if not await self._see_through(commit()):
            await self.resume(tenant, request)  # Another request was quicker.

    async def revive(self, run_id: str) -> bool:
        async def commit() -> str:
            return run_id if await self._dispatcher.revive(run_id) else ""

        return not self._closed and bool(await self._see_through(commit()))

    async def answer(self, tenant: str, answer: pb.AnswerCallRequest) -> None:
        if await calls.write_answer(self._database, tenant, answer):
            await self.revive(answer.run_id)

    async def cancel(self, tenant: str, run_id: str) -> None:
        try:
            requested = await self._table.request_cancel(tenant, run_id)
        finally:
            # Spending stops even when the store fails.
            if (execution := self._executor.live.get(run_id)) and execution.run.tenant == tenant:
                execution.cancel()
        if requested:
            await self.revive(run_id)

    def abandon(self, tenant: str, run_id: str) -> None:
        """Cancel a run whose call has ended, without that call waiting."""

        async def cancel() -> None:
            with contextlib.suppress(SenateError):
                await self.cancel(tenant, run_id)

        self._tasks.start_soon(cancel)

    def _new_run(self, tenant: str, spec: pb.RunSpec, *, streamed: bool, bound: bool) -> StoredRun:
        self._check_room()
        flow = resolve(spec, self._known)
        flow.require_vars(spec)
        if flow.can_wait and bound and not streamed:
            problem = (
                "this flow can wait for AnswerCall, so Execute needs one; or use ExecuteStream"
            )
            raise InvalidRequestError(Fault("request_id", problem))
        summary = pb.Run(id=new_run_id(), name=flow.root.name, attempt=1)
        stamp(summary.create_time)
        summary.labels.MergeFrom(spec.labels)
        text_deltas = spec.text_deltas if spec.HasField("text_deltas") else streamed
        return StoredRun(tenant, spec, flow.root, summary, text_deltas, bound, traceparent.get())

    async def _check_resumable(self, run: StoredRun, request: pb.ResumeRunRequest) -> None:
        if run.summary.state == pb.RUN_STATE_SUCCEEDED:
            if not await batch_items.any_failed(self._database, run.id):
                raise WrongStateError(f"run {run.id} succeeded, and has nothing left to do")
            if not request.retry_failed_items:
                raise WrongStateError(f"run {run.id} succeeded; set retry_failed_items")
        # Keys, prices and the limits may have changed since it was accepted.
        spec = pb.RunSpec()
        spec.CopyFrom(run.spec)
        spec.node.CopyFrom(run.flow)
        spec.limits.CopyFrom(replaced(spec.limits, request.limits))
        try:
            await with_imports(lambda: resolve(spec, self._known, accepted=True))
        except InvalidRequestError as error:
            faults = (Fault(at.replace("spec.limits", "limits"), why) for at, why in error.faults)
            raise InvalidRequestError(*faults) from None

    def _check_room(self) -> None:
        if self._closed:
            raise ShuttingDownError("the server is stopping and started nothing; try again")
        most = self._executor.max_runs
        if not self._executor.has_room or self._executor.overdue >= most:
            raise OverloadedError(
                f"{most:,} runs are in flight or queued, which is server.max_runs; try again soon"
            )

    async def _see_through(
        self, commit: Coroutine[None, None, str], abandon_as: str | None = None
    ) -> str:
        """Commit and dispatch in a task of its own, so that no cancel falls between them."""
        waiting = True

        async def work() -> str:
            try:
                run_id = await commit
            finally:
                self._committing.remove(task)
                self._executor.arriving -= 1
            if abandon_as is not None and not waiting:
                self.abandon(abandon_as, run_id)
            return run_id

        task = asyncio.create_task(work())
        self._committing.add(task)
        self._executor.arriving += 1
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            waiting = False
            if abandon_as is not None and task.done() and not task.exception():
                self.abandon(abandon_as, task.result())
            raise
