"""What all the nodes of one execution share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import anyio
import anyio.lowlevel
import msgspec

from senate import v1 as pb
from senate.beat import Beat
from senate.config import Config
from senate.engine.replay import Replay
from senate.engine.tally import Tally
from senate.errors import NodeError
from senate.flow.tree import is_within
from senate.models.gateway import Models
from senate.store import calls
from senate.store.database import Database
from senate.store.journal import Journal
from senate.strands import resting
from senate.telemetry.observer import Observe
from senate.tools.mcp import McpServers

# Limits on calls stop every runaway flow but one that makes none, as loops of empty batches do.
MAX_NODES_WITHOUT_A_CALL = 100_000
# Replayed nodes never wait, so they are made to give other runs a turn this often.
NODES_BETWEEN_TURNS = 100


@dataclass(frozen=True, slots=True)
class Services:
    """What all executions share."""

    config: Config
    database: Database
    log_beat: Beat
    models: Models
    mcp: McpServers
    observers: Sequence[Observe]
    # By kind: a function of that kind's message, the input and a `Scope`.
    patterns: Mapping[str, Callable[[Any, str, Any], Awaitable[pb.Output]]]


class RunContext(msgspec.Struct):
    services: Services
    journal: Journal
    replay: Replay
    id: str
    tenant: str
    spec: pb.RunSpec
    root_path: str
    text_deltas: bool
    # Whether any expression might read the output of a node of this name.
    keeps_output: Callable[[str], bool]
    # Set before the execution is cancelled so that it can go on elsewhere, or after a restart. Its
    # nodes and waiting calls are then left open in the log.
    suspending: bool = False
    # It is about to go on elsewhere, and a model call that it began now would be cut off.
    holds_model_calls: bool = False
    # By call id and phase: when the wait is cut short by its own or a node's timeout, in loop time.
    waits: dict[tuple[str, int], float] = {}
    _nodes: int = 0
    _nodes_at_last_progress: int = 0

    async def admit_node(self) -> None:
        self._nodes += 1
        if self._nodes - self._nodes_at_last_progress > MAX_NODES_WITHOUT_A_CALL:
            raise NodeError(
                pb.ERROR_REASON_NODE_LIMIT,
                f"{MAX_NODES_WITHOUT_A_CALL:,} nodes began while no model call ended; lower the "
                "flow's repeats or its max_concurrency",
                self.root_path,
            )
        if self.journal.is_behind:
            await self.journal.flush()
        elif self._nodes % NODES_BETWEEN_TURNS == 0:
            await anyio.lowlevel.checkpoint()

    async def admit_model_call(self) -> None:
        if self.holds_model_calls:
            with resting():
                await anyio.sleep_forever()

    def note_progress(self) -> None:
        """A model call ended, a node was replayed, or a root batch took its next input."""
        self._nodes_at_last_progress = self._nodes

    def end_inherited_work(self, path: str, usage: Tally) -> None:
        """End the nodes and waits that an earlier execution left open within a failed node.

        It can fail before its replay reaches them, as when its timeout has passed.
        """
        for left in self.replay.take_open_nodes(path):
            error = NodeError(pb.ERROR_REASON_CANCELLED, "cancelled", left).to_proto()
            used = usage if left == path else self.replay.take_usage(left)
            finished = pb.NodeFinished(error=error, usage=used.to_usage())
            self.journal.emit(pb.Event(path=left, node_finished=finished))
        for call in list(self.replay.inherited_waits.values()):
            if is_within(call.path, path):
                del self.replay.inherited_waits[call.call_id]
                self.journal.attach(calls.end_wait(self.id, call))
