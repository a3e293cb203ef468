"""The body gets its own last text, until `should_stop` or the cap."""

from senate import v1 as pb
from senate.engine.results import Answer
from senate.engine.scope import Scope, Task
from senate.flow.check import Check
from senate.flow.expressions import signature
from senate.flow.planning import Link, Plan

SHOULD_STOP = signature("bool", text="string", data="dyn", round="int")


async def run(spec: pb.Loop, _: str, scope: Scope) -> pb.Output:
    stop_reason = pb.STOP_REASON_MAX_ITERATIONS
    answer = scope.input
    for number in range(1, spec.max_iterations + 1):
        task = Task(spec.body, answer, number)
        answer = result = await scope.run(task, final=number == spec.max_iterations)
        if await _should_stop(spec, result, number, scope):
            stop_reason = pb.STOP_REASON_SHOULD_STOP
            break
    result.output.stop_reason = stop_reason
    return result.output


async def _should_stop(spec: pb.Loop, result: Answer, number: int, scope: Scope) -> bool:
    if not spec.should_stop:
        return False
    if (went_on := scope.began(spec.body, number + 1)) is not None:
        return not went_on
    return bool((await scope.evaluate(spec.should_stop, SHOULD_STOP, result, round=number)).value)


def check(spec: pb.Loop, check: Check) -> None:
    check.required(spec, "body")
    check.count(spec, "max_iterations")
    check.expression("should_stop", spec.should_stop, SHOULD_STOP)


def plan(spec: pb.Loop, _: pb.RunSpec) -> Plan:
    again = Link(spec.body.name, spec.body.name, spec.should_stop and f"until {spec.should_stop}")
    return Plan([(spec.body, spec.max_iterations)], [again], f"up to {spec.max_iterations} times")
