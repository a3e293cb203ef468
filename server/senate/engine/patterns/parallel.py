"""All branches get the input, and the result is their sections."""

from senate import v1 as pb
from senate.engine.results import result_sections
from senate.engine.scope import Scope, Task
from senate.flow.check import Check
from senate.flow.planning import Plan


async def run(spec: pb.Parallel, _: str, scope: Scope) -> pb.Output:
    tasks = [Task(branch, scope.input) for branch in spec.branches]
    return result_sections(await scope.run_all(tasks, spec.min_successes))


def check(spec: pb.Parallel, check: Check) -> None:
    check.at_least("branches", spec.branches, 1)
    check.count(spec, "min_successes", len(spec.branches))


def plan(spec: pb.Parallel, _: pb.RunSpec) -> Plan:
    return Plan([(branch, 1) for branch in spec.branches])
