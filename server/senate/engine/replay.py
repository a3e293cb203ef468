"""What a run's log says has happened, so that running the same tree again repeats none of it."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from senate import v1 as pb
from senate.engine.tally import Tally
from senate.flow.limits import replaced
from senate.flow.tree import is_within


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def output_digest(output: pb.Output) -> int:
    return digest(f"{len(output.data_json)}:{output.data_json}{output.text}")


class NodeRecord(msgspec.Struct):
    input_digest: int | None = None
    # Set while its start is in the log and still counts; seconds since 1970.
    start_time: float | None = None
    # Set if it succeeded.
    output_digest: int | None = None
    failure: pb.RunError | None = None
    absorbed: bool = False
    skipped: bool = False
    batch_item: bool = False
    # By turn: a ModelCallFinished. As bytes, since a message would keep its whole page alive.
    replies: dict[int, bytes] = {}

    @property
    def is_open(self) -> bool:
        return bool(self.start_time) and self.output_digest is None and self.failure is None


class CallRecord(msgspec.Struct):
    started: bool = False
    squad_formed: bool = False
    # By phase: when its wait began, or None if that was in an earlier attempt.
    waits: dict[int, float | None] = {}
    result: pb.ToolResult | None = None


class Replay:
    def __init__(self, limits: pb.Limits) -> None:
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
        fruitless = {
            path
            for path, record in self._nodes.items()
            if record.failure
            and record.failure.reason == pb.ERROR_REASON_NO_VOTES
            and record.failure.path == path
        }
        for path, record in self._nodes.items():
            failed_item = record.batch_item and record.failure is not None
            if failed_item and event.run_resumed.retry_failed_items:
                for above in _path_and_ancestors(path):
                    self._reopen(above)
            elif record.output_digest is None and not record.absorbed:
                self._reopen(path)
        # With its ballots standing, a vote that nobody cast could only fail the same way.
        if again := {path for path in fruitless if self._is_reached_again(path)}:
            self._nodes = {
                path: record
                for path, record in self._nodes.items()
                if again.isdisjoint(_path_and_ancestors(path.rpartition("/")[0]))
            }

    def _is_reached_again(self, path: str) -> bool:
        return not any(self._nodes[each].failure for each in _path_and_ancestors(path))

    def _reopen(self, path: str) -> None:
        record = self._nodes[path]
        if record.failure and record.failure.reason == pb.ERROR_REASON_INVALID_OUTPUT:
            # With all its answers standing, the agent could only fail the same way.
            record.replies.pop(max(record.replies, default=0), None)
        record.start_time = record.output_digest = record.failure = None
        record.absorbed = False

    def _on_node_started(self, event: pb.Event) -> None:
        record = self.take_node(event.path, event.node_started.input_digest)
        record.start_time = _seconds(event)
        record.batch_item = event.node_started.batch_item
        self._nodes[event.path] = record

    def _on_node_finished(self, event: pb.Event) -> None:
        finished = event.node_finished
        if finished.skipped:
            self._nodes[event.path] = NodeRecord(skipped=True)
        elif finished.HasField("output"):
            self._nodes[event.path].output_digest = output_digest(finished.output)
        else:
            record = self._nodes[event.path]
            record.output_digest = None
            # A node is cancelled for its parent's sake, and that reason may not come again.
            if finished.error.reason == pb.ERROR_REASON_CANCELLED:
                record.start_time = None
            else:
                record.failure = pb.RunError.FromString(finished.error.SerializeToString())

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
            self._nodes[event.path].replies[finished.turn] = finished.SerializeToString()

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
        result = pb.ToolResult(text=finished.result.text, is_error=finished.result.is_error)
        self._calls[finished.call_id].result = result
        self.inherited_waits.pop(finished.call_id, None)

    def _on_squad_formed(self, event: pb.Event) -> None:
        self._calls[event.squad_formed.call_id].squad_formed = True

    def _charge(self, path: str, used: Tally) -> None:
        for above in _path_and_ancestors(path):
            self._usage[above].add(used)


def _path_and_ancestors(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _seconds(event: pb.Event) -> float:
    return event.time.seconds + event.time.nanos / 1e9
