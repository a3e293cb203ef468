"""Proposers answer at once, and a synthesizer merges their answers, layer after layer."""

from senate import v1 as pb
from senate.engine.results import result_sections
from senate.engine.scope import Scope, Task
from senate.flow.check import Check
from senate.flow.planning import Link, Plan


async def run(spec: pb.Mixture, text: str, scope: Scope) -> pb.Output:
    layers = spec.layers or 1
    brief = scope.input
    for layer in range(1, layers + 1):
        repeat = layer if layers > 1 else 0
        tasks = [Task(proposer, brief, repeat) for proposer in spec.proposers]
        proposals = await scope.run_all(tasks, spec.min_successes)
        case = f"{text}\n\nProposed answers:\n\n{result_sections(proposals).text}"
        merge = Task(spec.synthesizer, scope.input.with_text(case, *proposals), repeat)
        synthesis = await scope.run(merge, final=layer == layers)
        best = f"{text}\n\nThe best answer so far, to improve on:\n\n{synthesis.text}"
        brief = scope.input.with_text(best, synthesis)
    return synthesis.output


def check(spec: pb.Mixture, check: Check) -> None:
    check.at_least("proposers", spec.proposers, 2)
    check.required(spec, "synthesizer")
    check.count(spec, "layers")
    check.count(spec, "min_successes", len(spec.proposers))


def plan(spec: pb.Mixture, _: pb.RunSpec) -> Plan:
    layers = spec.layers or 1
    runs = [(node, layers) for node in (*spec.proposers, spec.synthesizer)]
    links = [Link(proposer.name, spec.synthesizer.name) for proposer in spec.proposers]
    return Plan(runs, links, f"mixture, {layers} layers" if layers > 1 else "")
