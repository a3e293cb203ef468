"""One node as it runs. Events, usage, limits, cancellation and replay happen here, once.

A node's record in the log is *current* if the node began after everything that it depends on had
ended. What a current record says stands: the node's outcome, its input, and that it ran or was
skipped. It is not worked out again, because a later release might read the same replies otherwise.
A record stops being current when `ResumeRun` redoes something before it that the node could notice.
The node then runs again, and reuses its logged replies if its input is the same.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeAlias

import anyio
import msgspec
from msgspec.structs import astuple

from senate import v1 as pb
from senate.engine import evaluation
from senate.engine.budget import Budget, budgets_for
from senate.engine.context import RunContext
from senate.engine.evaluation import Evaluated
from senate.engine.replay import NodeRecord, digest, output_digest
from senate.engine.results import Answer, Answers, Result, add_data, fit
from senate.engine.tally import Tally
from senate.errors import NodeError
from senate.flow import expressions, limits
from senate.flow.expressions import Signature
from senate.flow.outputs import depends_only_on_text
from senate.flow.reading.json_values import json_in
from senate.flow.tree import descendants, is_within, kind_of
from senate.fork import concurrently
from senate.tools.tool import Tool

INPUT_PREVIEW_CHARS = 4096

Attendance: TypeAlias = Callable[[str], AbstractContextManager[object]]


class Task(msgspec.Struct):
    """A child to run."""

    node: pb.Node
    # None if only the log knows it.
    input: Answer | None
    # Its round, iteration or the like, from 1, where the same node runs more than once.
    repeat: int = 0
    # If the same node's later inputs extend this one: the offsets at which each form of it ended.
    cache_points: Sequence[int] = ()

    @property
    def label(self) -> str:
        return f"{self.node.name}#{self.repeat}" if self.repeat else self.node.name


class Scope:
    def __init__(self, context: RunContext, parent: "Scope | None", task: Task) -> None:
        self.context = context
        self.parent = parent
        self.path: str = f"{parent.path}/{task.label}" if parent else task.label
        self.usage = context.replay.take_usage(self.path)
        self.record = NodeRecord()
        # After its `input` expression.
        self.input: Answer
        # Its logged output stands, and its pattern runs only to bring back its children's.
        self.stands = False
        # Its parent reads no more of its result than `truncated` and `produced`.
        self.is_only_counted = False
        # The sequence number of the latest end of it, or of a node that it depends on or holds.
        self.ended_at: int = parent._follows if parent else 0
        # The same for the nodes that it depends on, and the children that it has kept.
        self._follows: int = self.ended_at
        # Its text will be the run's answer.
        self.final = False
        # It takes the run's history, and gives back messages.
        self.converses = False
        self.batch_item = False
        # The default limit on model calls is counted from here, or for each item of this batch.
        self.has_default_limit = self.items_have_default_limit = False
        # Its outcome went into the log just now, and was not there from an earlier execution.
        self.newly_finished = False
        self.budgets: Sequence[Budget] = parent.budgets if parent else ()
        # Given to every agent at or below it.
        self.tools: Sequence[Tool] = parent.tools if parent else ()
        self.cache_points = () if task.node.input else task.cache_points
        # Entered, with its path, by each agent at or below it for as long as that agent works.
        self.attendance: Attendance = parent.attendance if parent else nullcontext
        # Its `output` expression will replace its text.
        self.rewrites_text = bool(task.node.output)
        # The timeouts of replayed ancestors that had finished. They start if new work does.
        self._dormant: Sequence[tuple[anyio.CancelScope, float]] = parent._dormant if parent else ()
        self._timer: anyio.CancelScope | None = None
        self._task = task
        self._kind = kind_of(task.node)
        self._sees: Answers = {}
        self._produced: Answers = {}

    # What patterns call.

    async def run(self, task: Task, *, final: bool = False) -> Result:
        """Run a child. With `final`, its text will be this node's."""
        result = await self.child(task, final=final).execute()
        self.keep(result)
        return result

    async def run_all(self, tasks: Sequence[Task], min_successes: int = 0) -> list[Result]:
        """Run children at once, and give the results of those that succeed."""
        children = [self.child(task) for task in tasks]
        outcomes = await self.run_children(children, tolerant=min_successes > 0)
        errors = [outcome for outcome in outcomes if isinstance(outcome, NodeError)]
        require_successes(len(outcomes), errors, min_successes)
        absorb_failures(children, outcomes)
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]

    async def run_children(
        self, children: Sequence["Scope"], *, tolerant: bool
    ) -> Sequence[Result | NodeError]:
        outcomes = await concurrently(Scope.attempt if tolerant else Scope.execute, children)
        self.keep(*(outcome for outcome in outcomes if isinstance(outcome, Result)))
        return outcomes

    def child(
        self, task: Task, *, final: bool = False, sees: Answers | None = None, after: int = 0
    ) -> "Scope":
        """A child to run by hand.

        It depends on whatever was kept, and on the siblings that gave `sees`, the last of which
        has `after` as its `ended_at`.
        """
        child = Scope(self.context, self, task)
        child.final = final and self.final
        child._sees = sees or {}
        child._follows = child.ended_at = max(self._follows, after)
        return child

    def keep(self, *results: Result) -> None:
        """Let later expressions see these children's outputs. The last of a name wins."""
        self._follows = self.ended_at
        for result in results:
            self._produced |= result.produced

    def began(self, node: pb.Node, repeat: int = 0, *, after: int = 0) -> bool | None:
        """Whether an earlier execution chose to run this child. None if it is yet to be chosen."""
        record = self.context.replay.node(self._path_of(Task(node, None, repeat)))
        if record is None:
            return False if self.stands else None
        return not record.skipped if record.began_at > max(self._follows, after) else None

    def was_truncated(self, task: Task) -> bool:
        """For a child that an earlier execution ran, and that this one will not reach."""
        record = self.context.replay.node(self._path_of(task))
        return record is not None and record.truncated

    def skip(self, task: Task) -> None:
        path = self._path_of(task)
        if not self.context.replay.take_node(path, None).skipped:
            finished = pb.NodeFinished(skipped=True)
            self.context.journal.emit(pb.Event(path=path, node_finished=finished))

    async def evaluate(
        self,
        source: str,
        shape: Signature,
        subject: Answer,
        sees: Answers | None = None,
        **variables: Any,
    ) -> Evaluated:
        """The subject is what the expression knows as `text` or `input`, and as `data`."""
        return await evaluation.evaluate(
            source,
            shape,
            subject,
            variables,
            self.context.spec,
            lambda: self._visible() | (sees or {}),
        )

    @property
    def deadline(self) -> float:
        """When the first timeout at or above this node passes, in the loop's time."""
        own = self._timer.deadline if self._timer else math.inf
        return min(own, self.parent.deadline) if self.parent else own

    # The node's own life.

    async def attempt(self) -> Result | NodeError:
        """Like `execute`, but a failure that concerns this node alone is returned."""
        try:
            return await self.execute()
        except NodeError as error:
            own = is_within(error.path, self.path)
            if not own or error.reason == pb.ERROR_REASON_CALL_UNANSWERED:
                raise
            return error

    def absorb_failure(self) -> None:
        if not self.record.absorbed:
            event = pb.Event(path=self.path, failure_absorbed=pb.FailureAbsorbed())
            self.context.journal.emit(event)

    def charge(self, used: Tally) -> None:
        scope: Scope | None = self
        while scope is not None:
            scope.usage.add(used)
            scope = scope.parent

    async def execute(self) -> Result:
        await self.context.admit_node()
        logged = self.context.replay.node(self.path)
        if logged and logged.began_at <= self._follows and await self._is_unaffected(logged):
            self._follows = logged.began_at - 1
        current = logged if logged and logged.began_at > self._follows else None
        try:
            if current and (current.failure or current.output_digest is not None):
                return await self._stand(current)
            return await self._run(current)
        finally:
            self.ended_at = max(self.ended_at, self.record.ended_at)
            if self.parent is not None:
                self.parent.ended_at = max(self.parent.ended_at, self.ended_at)

    async def _is_unaffected(self, record: NodeRecord) -> bool:
        """Whether it would be given just the same, although something before it was redone."""
        if not depends_only_on_text(self._task.node):
            return False
        try:
            await self._read_input(None)
        except NodeError:
            return False
        return digest(self.input.text) == record.input_digest and not self.input.truncated

    async def _stand(self, record: NodeRecord) -> Result:
        """Give the logged outcome."""
        context, node = self.context, self._task.node
        self.record = context.replay.take_node(self.path, record.input_digest)
        context.note_progress()
        if record.failure is not None:
            raise NodeError.from_proto(record.failure)
        if any(context.keeps_output(below.name) for below in descendants(node)):
            self.stands = True
            # What the pattern would now make of its children does not matter, nor if it fails.
            with suppress(NodeError):
                await self._read_input(record)
            with suppress(NodeError):
                await self._work_within_limits()
        unread = self.is_only_counted and not context.keeps_output(node.name)
        output = pb.Output() if unread else await context.replay.output(record)
        output.truncated = record.truncated
        return self._result(output)

    async def _run(self, current: NodeRecord | None) -> Result:
        input_error = None
        try:
            await self._read_input(current)
        except NodeError as error:
            input_error = error
        self._begin(current)
        if self.record.failure is not None:
            raise NodeError.from_proto(self.record.failure)
        try:
            if input_error is not None:
                raise input_error
            await self.context.replay.load_turns(self.record)
            return self._succeed(await self._work_within_limits())
        except NodeError as error:
            error.path = error.path or self.path
            self._finish(error)
            raise
        except anyio.get_cancelled_exc_class():
            if not self.context.suspending and self.record.output_digest is None:
                self._finish(NodeError(pb.ERROR_REASON_CANCELLED, "cancelled", self.path))
            raise

    async def _read_input(self, current: NodeRecord | None) -> None:
        """Work out the input. Where it differs from the one in a current record, that one holds."""
        self.input, error = self._task.input or Answer(""), None
        if self._task.input is None:
            problem = "an earlier release began this node on an input that is lost; start a new run"
            error = NodeError(pb.ERROR_REASON_INTERNAL, problem)
        elif source := self._task.node.input:
            try:
                text, truncated = await self.evaluate(source, expressions.INPUT, self.input)
                self.input = Answer(text, truncated=truncated)
            except NodeError as failure:
                error = failure
        if current and current.input_digest is not None:
            differs = error or digest(self.input.text) != current.input_digest
            if differs and (text := await self.context.replay.whole_input(current)) is not None:
                self.input, error = self.input.with_text(text), None
        if error is not None:
            raise error

    def _begin(self, current: NodeRecord | None) -> None:
        text = self.input.text
        input_digest = current.input_digest if current else None
        input_digest = digest(text) if input_digest is None else input_digest
        self.record = self.context.replay.take_node(self.path, input_digest)
        if self.record.start_time is not None:
            self.context.note_progress()
            return
        self.record.start_time = time.time()
        for timer, seconds in self._dormant:
            timer.deadline = min(timer.deadline, anyio.current_time() + seconds)
        event = pb.Event(path=self.path)
        started = event.node_started
        started.kind, started.batch_item = self._kind, self.batch_item
        started.input, started.input_length = text[:INPUT_PREVIEW_CHARS], len(text)
        started.input_digest = input_digest
        self.context.journal.emit(event)

    async def _work_within_limits(self) -> pb.Output:
        node = self._task.node
        if not (node.HasField("limits") or self.has_default_limit):
            return await self._work()
        own = budgets_for(self.path, self.usage, node.limits, default_calls=self.has_default_limit)
        self.budgets = (*self.budgets, *own)
        if not node.limits.HasField("timeout"):
            return await self._work()
        seconds = limits.seconds(node.limits)
        timer = self._timer = anyio.CancelScope()
        with timer:
            if self.record.output_digest is None:
                elapsed = time.time() - (self.record.start_time or 0)
                timer.deadline = anyio.current_time() + seconds - elapsed
            else:
                self._dormant = (*self._dormant, (timer, seconds))
            return await self._work()
        raise NodeError(pb.ERROR_REASON_TIMEOUT, f"the timeout of {seconds:g} s passed; raise it")

    async def _work(self) -> pb.Output:
        node = self._task.node
        kind = self._kind
        self.final &= not self.rewrites_text
        pattern = self.context.services.patterns[kind]
        output = await pattern(getattr(node, kind), self.input.text, self)
        if kind == "agent":  # A pattern's input counts through the children that it reaches.
            output.truncated |= self.input.truncated
        if node.output and not self.stands:
            await self._rewrite(output)
        return output

    async def _rewrite(self, output: pb.Output) -> None:
        before = Answer.of(output)
        text, truncated = await self.evaluate(self._task.node.output, expressions.TEXT, before)
        output.text = text
        # Data that was found in the old text stays, unless the new text has its own.
        if before.data_json == "" and not json_in(text):
            add_data(output, json_in(before.text))
        keeps_more = bool(output.data_json or output.WhichOneof("detail"))
        output.truncated = truncated or (before.truncated and keeps_more)

    def _succeed(self, output: pb.Output) -> Result:
        output.stop_reason = output.stop_reason or pb.STOP_REASON_COMPLETED
        self.usage.write(output.usage)
        fit(output)
        logged = self.record.output_digest
        if logged is None or logged != output_digest(output):
            self._finish(output)
        return self._result(output)

    def _result(self, output: pb.Output) -> Result:
        name, answer = self._task.node.name, Answer.of(output)
        if self.context.keeps_output(name):
            self._produced[name] = answer
        return Result(*astuple(answer), name=name, output=output, produced=self._produced)

    def _finish(self, outcome: pb.Output | NodeError) -> None:
        event = pb.Event(path=self.path)
        finished = event.node_finished
        self.usage.write(finished.usage)
        if isinstance(outcome, NodeError):
            finished.error.CopyFrom(outcome.to_proto())
            self.context.end_inherited_work(self.path, self.usage)
        else:
            finished.output.CopyFrom(outcome)
        self.context.journal.emit(event)
        self.newly_finished, self.ended_at = True, self.context.journal.sequence

    def _path_of(self, task: Task) -> str:
        return f"{self.path}/{task.label}"

    def _visible(self) -> Answers:
        above = self.parent._visible() if self.parent else {}
        return above | self._sees | self._produced


def require_successes(count: int, errors: Sequence[NodeError], least: int) -> None:
    if count - len(errors) < least:
        raise too_few_successes(count - len(errors), count, least, errors[0])


def too_few_successes(succeeded: int, count: int, least: int, example: NodeError) -> NodeError:
    return NodeError(
        pb.ERROR_REASON_TOO_FEW_SUCCESSES,
        f"{succeeded} of {count} succeeded and min_successes is {least}; "
        f"{example.path} failed with: {example}",
    )


def absorb_failures(children: Sequence[Scope], outcomes: Sequence[Result | NodeError]) -> None:
    for child, outcome in zip(children, outcomes, strict=True):
        if isinstance(outcome, NodeError):
            child.absorb_failure()
