"""Runs one node on each of many inputs. A failed item fails alone."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from senate import v1 as pb
from senate.engine.batch_log import BatchLog
from senate.engine.evaluation import Evaluated
from senate.engine.results import MAX_OUTPUT_BYTES, Answer, Result, omit_data, too_large
from senate.engine.scope import Scope, Task, too_few_successes
from senate.engine.tally import Tally
from senate.errors import NodeError
from senate.flow.check import Check
from senate.flow.expressions import signature
from senate.flow.local_models import is_all_local
from senate.flow.planning import Plan
from senate.flow.run_fields import MAX_ITEMS
from senate.fork import concurrently

ITEMS = signature("list", input="string", data="dyn")
MAX_TEXT_TO_REWRITE = 128 << 20
# Calls to a hosted model mostly wait. A local one takes a CPU.
DEFAULT_CONCURRENCY = 64


async def run(spec: pb.Batch, _: str, scope: Scope) -> pb.Output:
    inputs, truncated = await _inputs(spec, scope)
    least = spec.min_successes
    if not spec.HasField("min_successes") and scope.parent is not None:
        least = min(1, len(inputs))
    if least > len(inputs) and not scope.stands:
        problem = f"there are {len(inputs):,} items and min_successes is {least:,}"
        raise NodeError(pb.ERROR_REASON_TOO_FEW_SUCCESSES, problem)
    batch = _Batch(spec.node, inputs, truncated, 0 if scope.stands else least, scope)
    await concurrently(batch.work, range(min(len(inputs), _concurrency(spec))))
    return await batch.output()


def _concurrency(spec: pb.Batch) -> int:
    if spec.max_concurrency:
        return spec.max_concurrency
    return (os.cpu_count() or 1) if is_all_local(spec.node) else DEFAULT_CONCURRENCY


async def _inputs(spec: pb.Batch, scope: Scope) -> tuple[Sequence[str | None], bool]:
    """The items, and whether they come from a text that was cut off."""
    if not spec.items:
        return scope.context.spec.inputs, False
    items: list[str | None] = []
    truncated = False
    try:
        values, truncated = await _evaluate_items(spec.items, scope)
        items += (value if isinstance(value, str) else _as_json(value) for value in values)
    except NodeError:
        if not scope.stands:
            raise
    # An earlier execution may have found other items. Those that it began stay.
    while items and scope.began(spec.node, len(items)) is False:
        items.pop()
    while scope.began(spec.node, len(items) + 1):
        items.append(None)
    return items, truncated


async def _evaluate_items(source: str, scope: Scope) -> Evaluated:
    given = scope.input
    try:
        return await scope.evaluate(source, ITEMS, given)
    except NodeError:
        # The step before may have structured data, and other JSON in a text that it rewrote.
        if given.data_json:
            with suppress(NodeError):
                return await scope.evaluate(source, ITEMS, given.with_text(given.text))
        raise


def _as_json(item: object) -> str:
    """Keys are sorted, as CEL keeps them in no order and a replay needs the same text."""
    compact = (",", ":")
    try:
        return json.dumps(
            item, sort_keys=True, ensure_ascii=False, allow_nan=False, separators=compact
        )
    except (TypeError, ValueError) as error:
        problem = f"`items` gave an item that JSON cannot hold: {error}"
        raise NodeError(pb.ERROR_REASON_EXPRESSION_FAILED, problem) from None


class _Batch:
    """Results go to the store as they come, so a root batch of any size needs little memory."""

    def __init__(
        self, node: pb.Node, inputs: Sequence[str | None], truncated: bool, least: int, scope: Scope
    ) -> None:
        self._node = node
        self._inputs = inputs
        self._inputs_truncated = self._truncated = truncated
        self._least = least
        self._scope = scope
        self._log = BatchLog(scope, len(inputs))
        self._default_limit = scope.items_have_default_limit and not node.limits.max_model_calls
        self._unstarted = enumerate(inputs)
        self._succeeded = self._failed = 0
        self._first_failure: tuple[int, NodeError] | None = None
        self._usage = Tally()
        self._texts: dict[int, str] = {}
        self._text_chars = 0
        # By index: each item's data as JSON. None once that is too much to keep.
        self._data: dict[int, str] | None = {}
        self._data_chars = 0
        self._last: tuple[int, Result] | None = None

    async def work(self, _: int) -> None:
        for index, text in self._unstarted:
            if self._failed > len(self._inputs) - self._least:
                return  # The batch is sure to fail, so no more is paid for.
            if self._scope.parent is None:
                self._scope.context.note_progress()
            given = None if text is None else Answer(text, truncated=self._inputs_truncated)
            item = self._scope.child(Task(self._node, given, index + 1))
            item.is_only_counted = self._scope.parent is None
            item.batch_item = True
            item.has_default_limit = self._default_limit
            outcome = await item.attempt()
            self._log.add(index, item, outcome)
            if isinstance(outcome, Result):
                self._count(index, item, outcome)
            else:
                item.absorb_failure()
                self._failed += 1
                if self._first_failure is None or index < self._first_failure[0]:
                    self._first_failure = (index, outcome)

    async def output(self) -> pb.Output:
        if self._last is not None:
            self._scope.keep(self._last[1])
        if self._first_failure and self._succeeded < self._least:
            example = self._first_failure[1]
            raise too_few_successes(self._succeeded, len(self._inputs), self._least, example)
        page = await self._log.first_page()
        result = pb.BatchResult(
            items=page.items,
            succeeded=self._succeeded,
            failed=self._failed,
            succeeded_usage=self._usage.to_usage(),
            next_page_token=page.next_page_token,
        )
        text = "\n\n".join(text for _, text in sorted(self._texts.items()))
        output = pb.Output(text=text, batch=result, truncated=self._truncated)
        if self._data is None:
            omit_data(output)
        elif self._scope.parent is not None:
            output.data_json = f"[{','.join(data for _, data in sorted(self._data.items()))}]"
        return output

    def _count(self, index: int, item: Scope, result: Result) -> None:
        self._succeeded += 1
        self._truncated |= result.truncated
        self._usage.add(item.usage)
        if self._last is None or index > self._last[0]:
            self._last = (index, result)
        if self._scope.parent is not None:
            self._keep_data(index, result)
            self._texts[index] = result.text
            self._text_chars += len(result.text)
            # The batch is sure to fail, so no more is paid for.
            most = MAX_TEXT_TO_REWRITE if self._scope.rewrites_text else MAX_OUTPUT_BYTES
            if self._text_chars > most:
                raise too_large()

    def _keep_data(self, index: int, result: Result) -> None:
        if self._data is None:
            return
        data = result.json
        self._data_chars += len(data or "")
        if data is None or self._data_chars > MAX_OUTPUT_BYTES:
            self._data = None
        else:
            self._data[index] = data


def check(spec: pb.Batch, check: Check) -> None:
    check.required(spec, "node")
    check.count(spec, "max_concurrency")
    if not 0 <= spec.min_successes <= MAX_ITEMS:
        check.fault("min_successes", f"must be from 0 to {MAX_ITEMS:,}")
    check.expression("items", spec.items, ITEMS)
    if not spec.items:
        check.findings.reads_inputs = True
        if not check.findings.spec.inputs:
            check.fault("items", "there is nothing to run on; set it, or the run's `inputs`")


def plan(spec: pb.Batch, run: pb.RunSpec) -> Plan:
    if spec.items:
        return Plan([(spec.node, None)], note=f"for each of {spec.items}")
    return Plan([(spec.node, len(run.inputs))], note=f"for each of {len(run.inputs):,} inputs")
