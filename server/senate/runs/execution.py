"""One process's work on one attempt of a run."""

import logging

import anyio

from senate import v1 as pb
from senate.engine.context import RunContext, Services
from senate.engine.replay import Replay
from senate.engine.results import show_data
from senate.engine.root import callers_limits, root_scope
from senate.engine.tally import Tally
from senate.errors import FencedError, NodeError
from senate.flow.outputs import outputs_to_keep
from senate.fork import Fork
from senate.store import calls, events
from senate.store.event_reader import EventReader
from senate.store.journal import Journal
from senate.store.runs import StoredRun
from senate.telemetry.logs import current_run_id

logger = logging.getLogger(__name__)


class Execution:
    def __init__(self, services: Services, run: StoredRun) -> None:
        self.run = run
        self.journal = Journal(services.database, services.log_beat, run)
        # The run as it ended. It is committed once `journal.ended`.
        self.outcome: pb.Run | None = None
        # It has stopped, whether or not the run has ended.
        self.over = False
        self._work = anyio.CancelScope()
        log = EventReader(services.database, run.tenant, run.id)
        self._context = RunContext(
            services=services,
            journal=self.journal,
            replay=Replay(callers_limits(run.spec), log),
            id=run.id,
            tenant=run.tenant,
            spec=run.spec,
            root_path=run.flow.name,
            text_deltas=run.text_deltas,
            keeps_output=outputs_to_keep(run.flow),
        )

    def cancel(self) -> None:
        """End the run as cancelled."""
        self._work.cancel()

    def suspend(self) -> None:
        """Stop, and leave the run for a later execution to finish."""
        if not self._work.cancel_called:
            self._context.suspending = True
            self._work.cancel()

    def hold_model_calls(self) -> None:
        """Begin no more of them. `suspend` must follow."""
        self._context.holds_model_calls = True

    @property
    def waits(self) -> dict[tuple[str, int], float]:
        return self._context.waits

    async def execute(self) -> None:
        current_run_id.set(self.run.id)
        observers = [observe(self.run) for observe in self._context.services.observers]
        self.journal.listeners = [observer.see for observer in observers]
        try:
            async with Fork() as fork:
                fork.start(self._advance())
                await self.journal.keep_writing()
        except FencedError as error:
            logger.warning("%s", error)
        finally:
            self.over = True
            for observer in observers:
                observer.close()
            self._context.services.database.signals.fire(events.topic(self.run.id))

    async def _advance(self) -> None:
        """Take the run to its end, or as far as it gets before it is suspended."""
        finished = False
        try:
            await self._recall()
            if (ending := await self._run_flow()) is None:
                await self.journal.flush()
            else:
                self._finish(ending)
                finished = True
        finally:
            if not finished:
                self.journal.close()

    async def _recall(self) -> None:
        if self.run.last_sequence == 1:
            return
        replay = self._context.replay
        await replay.read_log()
        for path, lost in list(replay.lost_tries.items()):
            error = NodeError(pb.ERROR_REASON_CANCELLED, "the server stopped mid-call", path)
            retried = pb.ModelCallRetried(
                turn=lost.turn, model=lost.model, usage=lost.usage_if_lost, error=error.to_proto()
            )
            self.journal.emit(event := pb.Event(path=path, model_call_retried=retried))
            replay.apply(event)

    async def _run_flow(self) -> pb.Output | NodeError | None:
        """None if it was suspended."""
        root = root_scope(self._context, self.run.flow)
        self.journal.usage = root.usage.write
        if self.run.cancel_requested:
            self.cancel()
        try:
            with self._work:
                if not self._work.cancel_called:
                    return (await root.execute()).output
        except NodeError as error:
            return error
        except Exception:
            logger.exception("run %s failed unexpectedly", self.run.id)
            problem = "an internal fault stopped the run; the server's log has the details"
            return NodeError(pb.ERROR_REASON_INTERNAL, problem, root.path)
        if self._context.suspending:
            return None
        return NodeError(pb.ERROR_REASON_CANCELLED, "the run was cancelled", root.path)

    def _finish(self, ending: pb.Output | NodeError) -> None:
        summary = self.run.summary
        events.stamp(summary.finish_time)
        self.journal.update_usage()
        if isinstance(ending, NodeError):
            cancelled = ending.reason == pb.ERROR_REASON_CANCELLED
            summary.state = pb.RUN_STATE_CANCELLED if cancelled else pb.RUN_STATE_FAILED
            summary.error.CopyFrom(ending.to_proto())
            self.journal.attach(calls.end_all_waits(self.run.id))
            self._context.end_inherited_work(self._context.root_path, Tally.of(summary.usage))
        else:
            summary.state = pb.RUN_STATE_SUCCEEDED
        event = pb.Event()
        self.outcome = event.run_finished.run
        self.outcome.CopyFrom(summary)
        if isinstance(ending, pb.Output):
            self.outcome.output.CopyFrom(ending)
            show_data(self.outcome.output)
        self.journal.emit(event)
