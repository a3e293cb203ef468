"""Runs one node on each of many inputs. A failed item fails alone."""

import json
import os
from collections.abc import Sequence

from senate import v1 as pb
from senate.engine.batch_log import BatchLog
from senate.engine.results import MAX_OUTPUT_BYTES, Result, too_large
from senate.engine.scope import Scope, Task
from senate.engine.tally import Tally
from senate.errors import NodeError
from senate.flow.check import Check
from senate.flow.expressions import signature
from senate.flow.planning import Plan
from senate.flow.schemas import parse_json_or_none
from senate.fork import concurrently

ITEMS = signature("list", input="string", data="dyn")
MAX_TEXT_TO_REWRITE = 128 << 20


async def run(spec: pb.Batch, text: str, scope: Scope) -> pb.Output:
    inputs = await _inputs(spec, text, scope)
    batch = _Batch(spec.node, inputs, scope)
    workers = min(len(inputs), spec.max_concurrency or os.cpu_count() or 1)
    await concurrently(batch.work, range(workers))
    return await batch.output()


async def _inputs(spec: pb.Batch, text: str, scope: Scope) -> Sequence[str]:
    if not spec.items:
        return scope.context.spec.inputs
    items = await scope.evaluate(spec.items, ITEMS, input=text, data=parse_json_or_none(text))
    try:
        return [item if isinstance(item, str) else _as_json(item) for item in items]
    except (TypeError, ValueError) as error:
        problem = f"`items` gave an item that JSON cannot hold: {error}"
        raise NodeError(pb.ERROR_REASON_EXPRESSION_FAILED, problem) from None


def _as_json(item: object) -> str:
    """Keys are sorted, as CEL keeps them in no order and a replay needs the same text."""
    compact = (",", ":")
    return json.dumps(item, sort_keys=True, ensure_ascii=False, allow_nan=False, separators=compact)


class _Batch:
    """Results go to the store as they come, so a root batch of any size needs little memory."""

    def __init__(self, node: pb.Node, inputs: Sequence[str], scope: Scope) -> None:
        self._node = node
        self._inputs = inputs
        self._scope = scope
        self._log = BatchLog(scope, len(inputs))
        self._default_limit = scope.items_have_default_limit and not node.limits.max_model_calls
        self._unstarted = enumerate(inputs)
        self._succeeded = 0
        self._usage = Tally()
        self._texts: dict[int, str] = {}
        self._text_chars = 0
        self._last: tuple[int, Result] | None = None

    async def work(self, _: int) -> None:
        for index, text in self._unstarted:
            if self._scope.parent is None:
                self._scope.context.note_progress()
            item = self._scope.child(Task(self._node, text, index + 1))
            item.batch_item = True
            item.has_default_limit = self._default_limit
            outcome = await item.attempt()
            self._log.add(index, item, outcome)
            if isinstance(outcome, Result):
                self._count(index, item, outcome)
            else:
                item.absorb_failure()

    async def output(self) -> pb.Output:
        if self._last is not None:
            self._scope.keep(self._last[1])
        page = await self._log.first_page()
        result = pb.BatchResult(
            items=page.items,
            succeeded=self._succeeded,
            failed=len(self._inputs) - self._succeeded,
            succeeded_usage=self._usage.to_usage(),
            next_page_token=page.next_page_token,
        )
        text = "\n\n".join(text for _, text in sorted(self._texts.items()))
        return pb.Output(text=text, batch=result)

    def _count(self, index: int, item: Scope, result: Result) -> None:
        self._succeeded += 1
        self._usage.add(item.usage)
        if self._last is None or index > self._last[0]:
            self._last = (index, result)
        if self._scope.parent is not None:
            self._texts[index] = result.text
            self._text_chars += len(result.text)
            # The batch is sure to fail, so no more is paid for.
            most = MAX_TEXT_TO_REWRITE if self._scope.rewrites_text else MAX_OUTPUT_BYTES
            if self._text_chars > most:
                raise too_large()


def check(spec: pb.Batch, check: Check) -> None:
    check.required(spec, "node")
    check.count(spec, "max_concurrency")
    check.expression("items", spec.items, ITEMS)
    if not spec.items:
        check.findings.reads_inputs = True
        if not check.findings.spec.inputs:
            check.fault("items", "there is nothing to run on; set it, or the run's `inputs`")


def plan(spec: pb.Batch, run: pb.RunSpec) -> Plan:
    if spec.items:
        return Plan([(spec.node, None)], note=f"for each of {spec.items}")
    return Plan([(spec.node, len(run.inputs))], note=f"for each of {len(run.inputs):,} inputs")
