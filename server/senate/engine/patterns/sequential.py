"""Each step gets the text and the data of the one before."""

from itertools import pairwise

from senate import v1 as pb
from senate.engine.scope import Scope, Task
from senate.flow.check import Check
from senate.flow.planning import Link, Plan


async def run(spec: pb.Sequential, _: str, scope: Scope) -> pb.Output:
    *steps, last = spec.steps
    answer = scope.input
    for step in steps:
        answer = await scope.run(Task(step, answer))
    return (await scope.run(Task(last, answer), final=True)).output


def check(spec: pb.Sequential, check: Check) -> None:
    check.at_least("steps", spec.steps, 1)


def plan(spec: pb.Sequential, _: pb.RunSpec) -> Plan:
    links = [Link(step.name, following.name) for step, following in pairwise(spec.steps)]
    return Plan([(step, 1) for step in spec.steps], links)
