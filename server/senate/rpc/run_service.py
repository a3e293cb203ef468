"""RunService. run_service.proto says what each method promises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from senate import v1 as pb
from senate.engine.patterns import PATTERNS
from senate.errors import Fault, InvalidRequestError, ShuttingDownError
from senate.flow.check import Known, key_fault
from senate.flow.planning import plan_run
from senate.flow.run_fields import labels_fault
from senate.flow.tree import kind_of
from senate.flow.validation import resolve
from senate.lazy import with_imports
from senate.rpc.handlers import Send
from senate.rpc.status import RunFailedError
from senate.runs.admission import Admission
from senate.runs.following import Following
from senate.store import batch_items, run_lists, run_views
from senate.store.database import Database
from senate.store.events import Group
from senate.store.runs import RunTable

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_ANSWER_BYTES = 16 << 20


@dataclass(frozen=True)
class RunServicer:
    database: Database
    known: Known
    admission: Admission
    following: Following

    async def execute(self, tenant: str, request: pb.ExecuteRequest) -> pb.ExecuteResponse:
        run_id = await self._start(tenant, request)
        with self._attending(tenant, run_id, request):
            run = await self.following.outcome(tenant, run_id)
        return pb.ExecuteResponse(run=_succeeded(run))

    async def execute_stream(
        self, tenant: str, request: pb.ExecuteStreamRequest, send: Send
    ) -> None:
        run_id = await self._start(tenant, request)
        with self._attending(tenant, run_id, request):
            last = await self._stream(tenant, run_id, 0, send)
        assert last is not None  # Every run has events.
        _succeeded(last.events()[-1].run_finished.run)

    async def start_run(self, tenant: str, request: pb.StartRunRequest) -> pb.StartRunResponse:
        return pb.StartRunResponse(run=await self._get(tenant, await self._start(tenant, request)))

    async def watch_run(self, tenant: str, request: pb.WatchRunRequest, send: Send) -> None:
        _require(
            run_id=key_fault(request.run_id),
            after_sequence="must be 0 or more" if request.after_sequence < 0 else None,
        )
        await self._stream(tenant, request.run_id, request.after_sequence, send)

    async def get_run(self, tenant: str, request: pb.GetRunRequest) -> pb.GetRunResponse:
        _require(run_id=key_fault(request.run_id))
        return pb.GetRunResponse(run=await self._get(tenant, request.run_id))

    async def list_runs(self, tenant: str, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        _require(
            labels=labels_fault(request),
            page_size="must be 0 or more" if request.page_size < 0 else None,
            page_token=None
            if run_lists.is_page_token(request.page_token)
            else "is not one of ours",
        )
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        return await run_lists.list_runs(self.database, tenant, request, size)

    async def cancel_run(self, tenant: str, request: pb.CancelRunRequest) -> pb.CancelRunResponse:
        _require(run_id=key_fault(request.run_id))
        await self.admission.cancel(tenant, request.run_id)
        return pb.CancelRunResponse(run=await self.following.outcome(tenant, request.run_id))

    async def resume_run(self, tenant: str, request: pb.ResumeRunRequest) -> pb.ResumeRunResponse:
        _require(
            run_id=key_fault(request.run_id),
            request_id=key_fault(request.request_id, may_be_empty=True),
        )
        await self.admission.resume(tenant, request)
        return pb.ResumeRunResponse(run=await self._get(tenant, request.run_id))

    async def delete_run(self, tenant: str, request: pb.DeleteRunRequest) -> pb.DeleteRunResponse:
        _require(run_id=key_fault(request.run_id))
        await RunTable(self.database).delete(tenant, request.run_id)
        return pb.DeleteRunResponse()

    async def answer_call(
        self, tenant: str, request: pb.AnswerCallRequest
    ) -> pb.AnswerCallResponse:
        too_large = request.ByteSize() > MAX_ANSWER_BYTES
        _require(
            run_id=key_fault(request.run_id),
            call_id=key_fault(request.call_id),
            answer=None if request.WhichOneof("answer") else "set approval or result",
            result=f"may have {MAX_ANSWER_BYTES >> 20} MiB; send less" if too_large else None,
        )
        await self.admission.answer(tenant, request)
        return pb.AnswerCallResponse()

    async def list_batch_items(
        self, tenant: str, request: pb.ListBatchItemsRequest
    ) -> pb.ListBatchItemsResponse:
        _require(
            run_id=key_fault(request.run_id),
            path="may have no NUL" if "\0" in request.path else None,
        )
        return await batch_items.read_page(self.database, tenant, request)

    async def plan_run(self, _: str, request: pb.PlanRunRequest) -> pb.PlanRunResponse:
        planners = {kind: pattern.plan for kind, pattern in PATTERNS.items()}
        flow = await with_imports(lambda: resolve(request.spec, self.known))
        return plan_run(flow.root, request.spec, planners)

    async def list_flows(self, _: str, __: pb.ListFlowsRequest) -> pb.ListFlowsResponse:
        return pb.ListFlowsResponse(
            flows=[
                pb.FlowInfo(name=name, description=node.description, kind=kind_of(node))
                for name, node in sorted(self.known.flows.items())
            ]
        )

    async def _start(
        self, tenant: str, request: pb.ExecuteRequest | pb.ExecuteStreamRequest | pb.StartRunRequest
    ) -> str:
        _require(request_id=key_fault(request.request_id, may_be_empty=True))
        return await self.admission.start(
            tenant,
            request.spec,
            request.request_id,
            streamed=isinstance(request, pb.ExecuteStreamRequest),
            bound=not (request.request_id or isinstance(request, pb.StartRunRequest)),
        )

    @contextmanager
    def _attending(
        self, tenant: str, run_id: str, request: pb.ExecuteRequest | pb.ExecuteStreamRequest
    ) -> Iterator[None]:
        """Without a request id, the run ends when its call does."""
        try:
            yield
        except BaseException as error:
            if not request.request_id:
                self.admission.abandon(tenant, run_id)
                if isinstance(error, ShuttingDownError):
                    # A mesh would repeat the request, and that would start a second run.
                    reason, message = pb.ERROR_REASON_CANCELLED, "the server is stopping"
                    raise RunFailedError(
                        run_id, pb.RunError(reason=reason, message=message)
                    ) from None
            raise

    async def _stream(self, tenant: str, run_id: str, after: int, send: Send) -> Group | None:
        # Two messages end to end are their merge, so stored events go out without being parsed.
        head = pb.WatchRunResponse(run_id=run_id).SerializeToString()
        return await self.following.stream(tenant, run_id, after, lambda data: send(head + data))

    async def _get(self, tenant: str, run_id: str) -> pb.Run:
        return await run_views.get_run(self.database, tenant, run_id)


def _succeeded(run: pb.Run) -> pb.Run:
    if run.state != pb.RUN_STATE_SUCCEEDED:
        raise RunFailedError(run.id, run.error)
    return run


def _require(**problems: str | None) -> None:
    if faults := [Fault(field, problem) for field, problem in problems.items() if problem]:
        raise InvalidRequestError(*faults)
