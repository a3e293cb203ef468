"""What a run's log says has happened, so that running the same tree again repeats none of it.

Outputs, replies and tools' results stay in the log. Only their sequence numbers are kept here, and
each is read again if the replay needs it.
"""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from senate import v1 as pb
from senate.engine.tally import Tally
from senate.errors import Reason
from senate.flow.limits import replaced
from senate.flow.tree import is_within
from senate.store.event_reader import EventReader


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def output_digest(output: pb.Output) -> int:
    return digest(f"{output.truncated}{len(output.data_json)}:{output.data_json}{output.text}")


class NodeRecord(msgspec.Struct):
    input_digest: int | None = None
    # The sequence numbers of the latest events that began or skipped it, and that ended it.
    began_at: int = 0
    ended_at: int = 0
    # Set while its start is in the log and still counts; seconds since 1970.
    start_time: float | None = None
    # Set if it succeeded.
    output_digest: int | None = None
    failure: pb.RunError | None = None
    # Why it failed, if no child's failure was the cause. Unlike `failure`, this lasts until the
    # node begins again, which may be several resumes later.
    own_reason: Reason | None = None
    truncated: bool = False
    absorbed: bool = False
    skipped: bool = False
    batch_item: bool = False
    has_children: bool = False
    # The sequence numbers of its replies, by turn, and of its tools' results.
    replies_at: dict[int, int] = {}
    results_at: list[int] = []
    # By turn: a serialized ModelCallFinished. Empty until `Replay.load_turns`.
    replies: dict[int, bytes] = {}

    @property
    def has_work(self) -> bool:
        return self.has_children or bool(self.replies_at)

    @property
    def is_open(self) -> bool:
        return bool(self.start_time) and self.output_digest is None and self.failure is None


class CallRecord(msgspec.Struct):
    started: bool = False
    squad_formed: bool = False
    # By phase: when its wait began, or None if that was in an earlier attempt.
    waits: dict[int, float | None] = {}
    # Unset until `Replay.load_turns` for the agent that made the call.
    result: pb.ToolResult | None = None


class Replay:
    def __init__(self, limits: pb.Limits, log: EventReader) -> None:
        self._log = log
        # The run's, as the latest attempt has them.
        self.limits = limits
        # By path: a try that was sent and never ended.
        self.lost_tries: dict[str, pb.ModelCallStarted] = {}
        # By call id: the calls that an earlier execution left waiting, until this one reaches them.
        self.inherited_waits: dict[str, pb.WaitingCall] = {}
        self._nodes: dict[str, NodeRecord] = {}
        # Found once, as a large log has few of them and many nodes may ask.
        self._open_paths: list[str] | None = None
        self._calls: dict[str, CallRecord] = defaultdict(CallRecord)
        self._usage: dict[str, Tally] = defaultdict(Tally)

    async def read_log(self) -> None:
        async for event in self._log.read_all():
            self.apply(event)

    def node(self, path: str) -> NodeRecord | None:
        return self._nodes.get(path)

    async def whole_input(self, record: NodeRecord) -> str | None:
        """The input that a node began with, unless it was too long to be logged."""
        started = (await self._log.read(record.began_at)).node_started
        return started.input if digest(started.input) == record.input_digest else None

    async def output(self, record: NodeRecord) -> pb.Output:
        return (await self._log.read(record.ended_at)).node_finished.output

    async def load_turns(self, record: NodeRecord) -> None:
        for turn, sequence in record.replies_at.items():
            event = await self._log.read(sequence)
            record.replies[turn] = event.model_call_finished.SerializeToString()
        for sequence in record.results_at:
            finished = (await self._log.read(sequence)).tool_call_finished
            self._calls[finished.call_id].result = finished.result

    def take_node(self, path: str, input_digest: int | None) -> NodeRecord:
        """A node runs once in an execution, so its record is handed over and not kept."""
        record = self._nodes.pop(path, None)
        if record is None or record.input_digest != input_digest:
            return NodeRecord(input_digest)
        return record

    def take_usage(self, path: str) -> Tally:
        """All that was paid for at and below a path."""
        return self._usage.pop(path, None) or Tally()

    def take_open_nodes(self, ancestor: str) -> list[str]:
        """The paths that began and never ended, and that no replay has reached. Children first."""
        if self._open_paths is None:
            self._open_paths = [path for path, record in self._nodes.items() if record.is_open]
        self._open_paths = [path for path in self._open_paths if path in self._nodes]
        paths = [path for path in self._open_paths if is_within(path, ancestor)]
        for path in paths:
            del self._nodes[path]
        return sorted(paths, reverse=True)

    def call(self, call_id: str) -> CallRecord:
        return self._calls.get(call_id) or CallRecord()

    def apply(self, event: pb.Event) -> None:
        if fold := getattr(self, f"_on_{event.WhichOneof('kind')}", None):
            fold(event)

    def _on_run_resumed(self, event: pb.Event) -> None:
        self.limits = replaced(self.limits, event.run_resumed.limits)
        for call in self._calls.values():
            call.waits = dict.fromkeys(call.waits)
        fruitless = self._failed_of_itself(pb.ERROR_REASON_NO_VOTES)
        short = self._failed_of_itself(pb.ERROR_REASON_TOO_FEW_SUCCESSES)
        for path, record in self._nodes.items():
            failed_item = record.batch_item and record.failure is not None
            if failed_item and event.run_resumed.retry_failed_items:
                for above in _path_and_ancestors(path):
                    self._reopen(above)
            elif record.output_digest is None and not record.absorbed:
                self._reopen(path)
        # With its failed items standing, a batch that had too few could only fail the same way.
        # Outer items come first, since reopening one lets the batches inside it be reached.
        failed = (path for path, each in self._nodes.items() if each.batch_item and each.failure)
        for path in sorted(path for path in failed if _parent(path) in short):
            if self._is_reached_again(_parent(path)):
                self._reopen(path)
        # With its ballots standing, a vote that nobody cast could only fail the same way.
        if again := {path for path in fruitless if self._is_reached_again(path)}:
            self._nodes = {
                path: record
                for path, record in self._nodes.items()
                if again.isdisjoint(_path_and_ancestors(_parent(path)))
            }

    def _failed_of_itself(self, reason: Reason) -> set[str]:
        return {path for path, record in self._nodes.items() if record.own_reason == reason}

    def _is_reached_again(self, path: str) -> bool:
        return not any(self._nodes[each].failure for each in _path_and_ancestors(path))

    def _reopen(self, path: str) -> None:
        record = self._nodes[path]
        reason = record.failure and record.failure.reason
        if reason == pb.ERROR_REASON_INVALID_OUTPUT:
            # With all its answers standing, the agent could only fail the same way.
            record.replies_at.pop(max(record.replies_at, default=0), None)
        elif reason == pb.ERROR_REASON_EXPRESSION_FAILED and not record.has_work:
            # If it was `input` that failed, the logged input is only what that was given.
            record.input_digest = None
        record.start_time = record.output_digest = record.failure = None
        record.absorbed = False

    def _on_node_started(self, event: pb.Event) -> None:
        record = self.take_node(event.path, event.node_started.input_digest)
        record.start_time, record.began_at = _seconds(event), event.sequence
        record.batch_item, record.own_reason = event.node_started.batch_item, None
        self._nodes[event.path] = record
        if parent := self._nodes.get(_parent(event.path)):
            parent.has_children = True

    def _on_node_finished(self, event: pb.Event) -> None:
        finished = event.node_finished
        if finished.skipped:
            self._nodes[event.path] = NodeRecord(skipped=True, began_at=event.sequence)
            return
        record = self._nodes[event.path]
        record.ended_at = event.sequence
        if finished.HasField("output"):
            output = finished.output
            record.output_digest = output_digest(output)
            record.truncated = output.truncated or output.stop_reason == pb.STOP_REASON_TRUNCATED
        else:
            record.output_digest = None
            # A node is cancelled for its parent's sake, and that reason may not come again.
            if finished.error.reason == pb.ERROR_REASON_CANCELLED:
                record.start_time = None
            else:
                record.failure = pb.RunError.FromString(finished.error.SerializeToString())
                if finished.error.path == event.path:
                    record.own_reason = finished.error.reason

    def _on_failure_absorbed(self, event: pb.Event) -> None:
        self._nodes[event.path].absorbed = True

    def _on_model_call_started(self, event: pb.Event) -> None:
        self.lost_tries[event.path] = event.model_call_started

    def _on_model_call_retried(self, event: pb.Event) -> None:
        self.lost_tries.pop(event.path, None)
        self._charge(event.path, Tally.of(event.model_call_retried.usage))

    def _on_model_call_finished(self, event: pb.Event) -> None:
        finished = event.model_call_finished
        self.lost_tries.pop(event.path, None)
        self._charge(event.path, Tally.of(finished.usage))
        if finished.HasField("reply"):
            self._nodes[event.path].replies_at[finished.turn] = event.sequence

    def _on_call_waiting(self, event: pb.Event) -> None:
        call = event.call_waiting
        self._calls[call.call_id].waits[call.phase] = _seconds(event)
        self.inherited_waits[call.call_id] = pb.WaitingCall(
            call_id=call.call_id, phase=call.phase, path=call.path
        )

    def _on_tool_call_started(self, event: pb.Event) -> None:
        self._calls[event.tool_call_started.call_id].started = True
        self._charge(event.path, Tally(tool_calls=1))

    def _on_tool_call_finished(self, event: pb.Event) -> None:
        finished = event.tool_call_finished
        self._nodes[event.path].results_at.append(event.sequence)
        self.inherited_waits.pop(finished.call_id, None)

    def _on_squad_formed(self, event: pb.Event) -> None:
        self._calls[event.squad_formed.call_id].squad_formed = True

    def _charge(self, path: str, used: Tally) -> None:
        for above in _path_and_ancestors(path):
            self._usage[above].add(used)


def _path_and_ancestors(path: str) -> Iterator[str]:
    while path:
        yield path
        path = _parent(path)


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _seconds(event: pb.Event) -> float:
    return event.time.seconds + event.time.nanos / 1e9
