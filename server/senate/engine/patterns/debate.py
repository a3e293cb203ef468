"""Debaters argue in rounds on a shared transcript, then a judge decides."""

from collections.abc import Sequence
from itertools import accumulate

from senate import v1 as pb
from senate.engine.results import Answer, Result, sections
from senate.engine.scope import Scope, Task
from senate.flow.check import Check
from senate.flow.expressions import parse, signature
from senate.flow.planning import Link, Plan

SHOULD_STOP = signature("bool", text="string", data="dyn", round="int", replies="list<string>")


async def run(spec: pb.Debate, _: str, scope: Scope) -> pb.Output:
    # It counts as cut off from the first round that has a reply which is.
    topic = scope.input
    transcript: list[str] = []
    stop_reason = pb.STOP_REASON_MAX_ROUNDS
    for number in range(1, spec.max_rounds + 1):
        tasks = [_brief(spec, debater, topic, transcript) for debater in spec.debaters]
        replies = await scope.run_all(tasks, spec.min_successes)
        transcript.append(f"\n\n# Round {number}\n\n{sections((r.name, r.text) for r in replies)}")
        topic = topic.with_text(topic.text, *replies)
        if spec.should_stop and await _should_stop(spec, replies, number, scope):
            stop_reason = pb.STOP_REASON_SHOULD_STOP
            break
    case = f"{topic.text}\n\nThe debate on this follows.{''.join(transcript)}"
    verdict = await scope.run(Task(spec.judge, topic.with_text(case)), final=True)
    verdict.output.stop_reason = stop_reason
    return verdict.output


def _brief(spec: pb.Debate, debater: pb.Node, topic: Answer, transcript: Sequence[str]) -> Task:
    """The instructions come first and the rounds last, so a provider's cache serves the prefix."""
    opening = (
        f"{topic.text}\n\nYou are {debater.name} in a debate on this. In any rounds that follow, "
        f"the entries under your name, {debater.name}, are your own. Write your next entry."
    )
    shown = transcript[-spec.window :] if spec.window else transcript
    # Once the window slides, only the opening is the same from call to call.
    lasting = [opening, *shown] if len(shown) == len(transcript) else [opening]
    cache_points = list(accumulate(map(len, lasting))) if spec.max_rounds > 1 else ()
    return Task(
        debater, topic.with_text(opening + "".join(shown)), len(transcript) + 1, cache_points
    )


async def _should_stop(
    spec: pb.Debate, replies: Sequence[Result], number: int, scope: Scope
) -> bool:
    if any(scope.began(debater, number + 1) for debater in spec.debaters):
        return False
    if number < spec.max_rounds and scope.began(spec.judge):
        return True
    texts = [reply.text for reply in replies]
    # Few expressions read the data, and it may have to be searched for in the text.
    reads_data = "data" in parse(spec.should_stop).names
    data = [reply.data for reply in replies] if reads_data else []
    joined = Answer("\n\n".join(texts))
    stop, _ = await scope.evaluate(
        spec.should_stop, SHOULD_STOP, joined, data=data, replies=texts, round=number
    )
    return bool(stop)


def check(spec: pb.Debate, check: Check) -> None:
    check.at_least("debaters", spec.debaters, 2)
    check.required(spec, "judge")
    check.count(spec, "max_rounds")
    check.count(spec, "window")
    check.count(spec, "min_successes", len(spec.debaters))
    check.expression("should_stop", spec.should_stop, SHOULD_STOP)


def plan(spec: pb.Debate, _: pb.RunSpec) -> Plan:
    runs = [*((debater, spec.max_rounds) for debater in spec.debaters), (spec.judge, 1)]
    links = [Link(debater.name, spec.judge.name) for debater in spec.debaters]
    return Plan(runs, links, f"debate, up to {spec.max_rounds} rounds")
