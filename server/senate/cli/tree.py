"""A run's nodes, as its events tell of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from senate import v1 as pb
from senate.engine.tally import Tally

State = Literal["running", "waiting", "succeeded", "failed", "cancelled", "skipped"]

TAIL_CHARS = 300


@dataclass(eq=False, slots=True)
class NodeView:
    path: str
    parent: "NodeView | None"
    children: "list[NodeView]" = field(default_factory=list)
    kind: str = ""
    state: State = "running"
    # Seconds since 1970, by the server's clock.
    start: float = 0
    end: float | None = None
    used: Tally = field(default_factory=Tally)
    # What it is doing or what came of it, in brief.
    activity: str = ""
    # `activity` is the end of a text that is being written.
    is_writing: bool = False
    truncated: bool = False
    waiting_calls: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def walk(self) -> Iterator["NodeView"]:
        yield self
        for child in self.children:
            yield from child.walk()


class RunTree:
    """It keeps only a little of each text, so a run of any size fits."""

    def __init__(self) -> None:
        self.root: NodeView | None = None
        self.nodes: dict[str, NodeView] = {}

    def apply(self, event: pb.Event) -> None:
        if event.HasField("run_finished"):
            self._stop_all(seconds_of(event))
        elif event.path and (fold := getattr(self, f"_on_{event.WhichOneof('kind')}", None)):
            fold(self._node(event.path), event)

    def _stop_all(self, now: float) -> None:
        """For nodes whose own end was never told, as after a crash or Ctrl-C."""
        for node in self.nodes.values():
            if node.end is None:
                node.state, node.end = "cancelled", now

    def _node(self, path: str) -> NodeView:
        if path not in self.nodes:
            above = path.rpartition("/")[0]
            node = self.nodes[path] = NodeView(path, self._node(above) if above else None)
            if node.parent is None:
                self.root = node
            else:
                node.parent.children.append(node)
        return self.nodes[path]

    def _on_node_started(self, node: NodeView, event: pb.Event) -> None:
        node.kind, node.state = event.node_started.kind, "running"
        node.start, node.end = seconds_of(event), None
        node.truncated = False
        node.waiting_calls.clear()
        _show(node, "")

    def _on_node_finished(self, node: NodeView, event: pb.Event) -> None:
        finished = event.node_finished
        node.state, node.end = state_of(finished), seconds_of(event)
        node.start = node.start or node.end
        output = finished.output
        node.truncated = output.truncated
        text = output.vote.winner or ("" if node.children else output.text)
        is_origin = node.state == "failed" and finished.error.path == node.path
        _show(node, finished.error.message if is_origin else text)

    def _on_model_call_started(self, node: NodeView, event: pb.Event) -> None:
        _show(node, event.model_call_started.model)

    def _on_text_delta(self, node: NodeView, event: pb.Event) -> None:
        so_far = node.activity if node.is_writing else ""
        node.activity, node.is_writing = (so_far + event.text_delta.text)[-TAIL_CHARS:], True

    def _on_reasoning_delta(self, node: NodeView, _: pb.Event) -> None:
        if not node.is_writing:
            _show(node, "thinking")

    def _on_model_call_retried(self, node: NodeView, event: pb.Event) -> None:
        _charge(node, Tally.of(event.model_call_retried.usage))
        _show(node, f"trying again: {event.model_call_retried.error.message}")

    def _on_model_call_finished(self, node: NodeView, event: pb.Event) -> None:
        _charge(node, Tally.of(event.model_call_finished.usage))

    def _on_call_waiting(self, node: NodeView, event: pb.Event) -> None:
        node.waiting_calls.add(event.call_waiting.call_id)
        node.state = "waiting"
        _show(node, f"{event.call_waiting.tool} waits for an answer")

    def _on_tool_call_started(self, node: NodeView, event: pb.Event) -> None:
        _charge(node, Tally(tool_calls=1))
        _stop_waiting(node, event.tool_call_started.call_id)
        _show(node, f"calls {event.tool_call_started.tool}")

    def _on_tool_call_finished(self, node: NodeView, event: pb.Event) -> None:
        _stop_waiting(node, event.tool_call_finished.call_id)


def state_of(finished: pb.NodeFinished) -> State:
    if not finished.HasField("error"):
        return "skipped" if finished.skipped else "succeeded"
    return "cancelled" if finished.error.reason == pb.ERROR_REASON_CANCELLED else "failed"


def seconds_of(event: pb.Event) -> float:
    return event.time.ToNanoseconds() / 1e9


def _show(node: NodeView, text: str) -> None:
    node.activity, node.is_writing = text[:TAIL_CHARS], False


def _stop_waiting(node: NodeView, call_id: str) -> None:
    node.waiting_calls.discard(call_id)
    if node.state == "waiting" and not node.waiting_calls:
        node.state = "running"


def _charge(node: NodeView | None, used: Tally) -> None:
    while node is not None:
        node.used.add(used)
        node = node.parent
