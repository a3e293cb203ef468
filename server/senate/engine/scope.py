"""One node as it runs. Events, usage, limits, cancellation and replay happen here, once."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import anyio
import msgspec

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.budget import Budget, budgets_for
from senate.engine.context import RunContext
from senate.engine.replay import NodeRecord, digest, output_digest
from senate.engine.results import Answer, Answers, Result, fit
from senate.engine.tally import Tally
from senate.errors import NodeError, quote
from senate.flow import expressions, limits
from senate.flow.expressions import ExpressionError, Signature
from senate.flow.tree import is_within, kind_of
from senate.fork import concurrently
from senate.tools.tool import Tool

INPUT_PREVIEW_CHARS = 4096

Attendance: TypeAlias = Callable[[str], AbstractContextManager[object]]


class Task(msgspec.Struct):
    """A child to run."""

    node: pb.Node
    input: str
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
        self.require_successes(children, outcomes, min_successes)
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]

    async def run_children(
        self, children: Sequence["Scope"], *, tolerant: bool
    ) -> Sequence[Result | NodeError]:
        outcomes = await concurrently(Scope.attempt if tolerant else Scope.execute, children)
        self.keep(*(outcome for outcome in outcomes if isinstance(outcome, Result)))
        return outcomes

    def require_successes(
        self, children: Sequence["Scope"], outcomes: Sequence[Result | NodeError], least: int
    ) -> None:
        errors = [outcome for outcome in outcomes if isinstance(outcome, NodeError)]
        if (succeeded := len(outcomes) - len(errors)) < least:
            raise NodeError(
                pb.ERROR_REASON_TOO_FEW_SUCCESSES,
                f"{succeeded} of {len(outcomes)} succeeded and min_successes is {least}; "
                f"{errors[0].path} failed with: {errors[0]}",
            )
        for child, outcome in zip(children, outcomes, strict=True):
            if isinstance(outcome, NodeError):
                child.absorb_failure()

    def child(self, task: Task, *, final: bool = False, sees: Answers | None = None) -> "Scope":
        """A child to run by hand. Its `outputs` are whatever was kept, and `sees`."""
        child = Scope(self.context, self, task)
        child.final = final and self.final
        child._sees = sees or {}
        return child

    def keep(self, *results: Result) -> None:
        """Let later expressions see these children's outputs. The last of a name wins."""
        for result in results:
            self._produced |= result.produced

    def skip(self, task: Task) -> None:
        path = f"{self.path}/{task.label}"
        if not self.context.replay.take_node(path, None).skipped:
            finished = pb.NodeFinished(skipped=True)
            self.context.journal.emit(pb.Event(path=path, node_finished=finished))

    async def evaluate(
        self, source: str, shape: Signature, sees: Answers | None = None, **variables: Any
    ) -> Any:
        try:
            expression = expressions.check_expression(source, shape)
            names = expression.names
            used = {name: value for name, value in variables.items() if name in names}
            if "task" in names:
                used["task"] = self.context.spec.input
            if "vars" in names:
                used["vars"] = dict(self.context.spec.vars)
            if "outputs" in names:
                visible = self._visible() | (sees or {})
                used["outputs"] = {
                    name: answer.variables()
                    for name, answer in visible.items()
                    if expression.reads_any_output or name in expression.output_names
                }
            return await sandbox.evaluate(source, shape, used)
        except ExpressionError as error:
            message = f"the expression {quote(source)} failed: {error}"
            raise NodeError(pb.ERROR_REASON_EXPRESSION_FAILED, message) from None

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
        node, text, input_error = self._task.node, self._task.input, None
        if node.input:
            try:
                text = await self.evaluate(node.input, expressions.INPUT, input=text)
            except NodeError as error:
                input_error = error
        self._begin(text)
        if self.record.failure is not None:
            raise NodeError.from_proto(self.record.failure)
        try:
            if input_error is not None:
                raise input_error
            return self._succeed(await self._work_within_limits(text))
        except NodeError as error:
            error.path = error.path or self.path
            self._finish(error)
            raise
        except anyio.get_cancelled_exc_class():
            if not self.context.suspending and self.record.output_digest is None:
                self._finish(NodeError(pb.ERROR_REASON_CANCELLED, "cancelled", self.path))
            raise

    def _begin(self, text: str) -> None:
        self.record = self.context.replay.take_node(self.path, input_digest := digest(text))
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

    async def _work_within_limits(self, text: str) -> pb.Output:
        node = self._task.node
        if not (node.HasField("limits") or self.has_default_limit):
            return await self._work(text)
        own = budgets_for(self.path, self.usage, node.limits, default_calls=self.has_default_limit)
        self.budgets = (*self.budgets, *own)
        if not node.limits.HasField("timeout"):
            return await self._work(text)
        seconds = limits.seconds(node.limits)
        timer = self._timer = anyio.CancelScope()
        with timer:
            if self.record.output_digest is None:
                elapsed = time.time() - (self.record.start_time or 0)
                timer.deadline = anyio.current_time() + seconds - elapsed
            else:
                self._dormant = (*self._dormant, (timer, seconds))
            return await self._work(text)
        raise NodeError(pb.ERROR_REASON_TIMEOUT, f"the timeout of {seconds:g} s passed; raise it")

    async def _work(self, text: str) -> pb.Output:
        node = self._task.node
        kind = self._kind
        self.final &= not self.rewrites_text
        output = await self.context.services.patterns[kind](getattr(node, kind), text, self)
        if node.output:
            variables = Answer(output.text, output.data_json).variables()
            output.text = await self.evaluate(node.output, expressions.TEXT, **variables)
        return output

    def _succeed(self, output: pb.Output) -> Result:
        output.stop_reason = output.stop_reason or pb.STOP_REASON_COMPLETED
        self.usage.write(output.usage)
        fit(output)
        logged = self.record.output_digest
        if logged is None or logged != output_digest(output):
            self._finish(output)
        name, text, data_json = self._task.node.name, output.text, output.data_json
        if self.context.keeps_output(name):
            self._produced[name] = Answer(text, data_json)
        return Result(text, data_json, name, output, self._produced)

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
        self.newly_finished = True

    def _visible(self) -> Answers:
        above = self.parent._visible() if self.parent else {}
        return above | self._sees | self._produced
