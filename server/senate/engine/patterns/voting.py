"""The most votes win."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from senate import v1 as pb
from senate.engine.early_stop import next_wave
from senate.engine.results import Answer, Result
from senate.engine.scope import Scope, Task, absorb_failures, require_successes
from senate.errors import NodeError, quote
from senate.flow import expressions
from senate.flow.check import MAX_REPEATS, Check
from senate.flow.planning import Plan
from senate.flow.reading.choices import normal_form, read_choice

TIE_BREAKER = expressions.signature("string", tied="list<string>", tally="map<string,int>")
DEFAULT_CONFIDENCE = 0.95


async def run(spec: pb.Voting, _: str, scope: Scope) -> pb.Output:
    tasks = _tasks(spec, scope.input)
    voters: list[Scope] = []
    outcomes: list[Result | NodeError] = []
    ballots: list[pb.Ballot] = []
    tally: Counter[str] = Counter()
    while wave := _next_wave(spec, tally, ballots, tasks[len(ballots) :], scope):
        voters += (started := [scope.child(task) for task in wave])
        outcomes += (ended := await scope.run_children(started, tolerant=spec.min_successes > 0))
        for voter, task, outcome in zip(started, wave, ended, strict=True):
            ballots.append(ballot := await _ballot(spec, task.label, outcome, scope, voter.path))
            if ballot.vote:
                tally[ballot.vote] += 1
    errors = [NodeError.from_proto(ballot.error) for ballot in ballots if ballot.HasField("error")]
    require_successes(len(ballots), errors, spec.min_successes)
    absorb_failures(voters, outcomes)
    vote = await _decide(spec, tally, ballots, scope)
    # Samples start round by round, so the first-declared voter is not always the first started.
    winning = (at for at, ballot in enumerate(ballots) if ballot.vote == vote.winner)
    chosen = outcomes[min(winning, key=lambda at: at % len(spec.voters))]
    assert isinstance(chosen, Result)
    output = chosen.output
    for task in tasks[len(ballots) :]:
        scope.skip(task)
        vote.ballots.add(voter=task.label, skipped=True)
        output.stop_reason = pb.STOP_REASON_EARLY_STOP
    output.vote.CopyFrom(vote)
    output.truncated = any(isinstance(each, Result) and each.truncated for each in outcomes)
    return output


def _tasks(spec: pb.Voting, question: Answer) -> list[Task]:
    if spec.choices and not spec.vote_extractor:
        text = f"{question.text}\n\nAnswer with exactly one of: {', '.join(spec.choices)}"
        question = Answer(text, question.data_json, question.truncated)
    samples = range(1, spec.samples + 1) if spec.samples > 1 else (0,)
    return [Task(voter, question, sample) for sample in samples for voter in spec.voters]


def _next_wave(
    spec: pb.Voting,
    tally: Counter[str],
    ballots: list[pb.Ballot],
    waiting: Sequence[Task],
    scope: Scope,
) -> Sequence[Task]:
    size = 0 if scope.stands else _wave_size(spec, tally, ballots, len(waiting))
    # The voters whom an earlier execution asked are heard, even if they are now not needed.
    return waiting[:size] or list(takewhile(lambda t: scope.began(t.node, t.repeat), waiting))


def _wave_size(spec: pb.Voting, tally: Counter[str], ballots: list[pb.Ballot], left: int) -> int:
    if not spec.early_stop or not left:
        return left
    confident = spec.early_stop == pb.EARLY_STOP_CONFIDENT
    confidence = (spec.confidence or DEFAULT_CONFIDENCE) if confident else None
    lacking = spec.min_successes - sum(not ballot.HasField("error") for ballot in ballots)
    return min(left, max(lacking, next_wave(tally, left, confidence)))


async def _ballot(
    spec: pb.Voting, voter: str, outcome: Result | NodeError, scope: Scope, path: str
) -> pb.Ballot:
    if isinstance(outcome, NodeError):
        return pb.Ballot(voter=voter, error=outcome.to_proto())
    if not spec.vote_extractor:
        # A reply that was completed is whole, even if its question was cut off.
        is_cut_off = outcome.truncated and outcome.output.stop_reason != pb.STOP_REASON_COMPLETED
        reading = read_choice(outcome.text, spec.choices, is_cut_off=is_cut_off)
        if reading.choice:
            return pb.Ballot(voter=voter, vote=reading.choice)
        return pb.Ballot(voter=voter, abstained=f"the reply {reading.why_not}")
    try:
        vote, _ = await scope.evaluate(spec.vote_extractor, expressions.TEXT, outcome)
    except NodeError as error:
        if not spec.min_successes:
            raise NodeError(error.reason, f"for {voter}, {error}") from None
        error.path = path
        return pb.Ballot(voter=voter, error=error.to_proto())
    if not vote:
        return pb.Ballot(voter=voter, abstained="the extractor gave an empty string")
    if spec.choices and vote not in spec.choices:
        return pb.Ballot(voter=voter, abstained=f"{quote(vote)} is not one of the choices")
    return pb.Ballot(voter=voter, vote=vote)


async def _decide(
    spec: pb.Voting, tally: Counter[str], ballots: list[pb.Ballot], scope: Scope
) -> pb.VoteResult:
    if not tally:
        first = next(ballot for ballot in ballots if ballot.abstained)
        problem = f"every voter abstained; for {first.voter}, {first.abstained}"
        raise NodeError(pb.ERROR_REASON_NO_VOTES, problem)
    most = max(tally.values())
    tied = sorted((v for v in tally if tally[v] == most), key=lambda vote: (vote.casefold(), vote))
    winner = tied[0]
    if len(tied) > 1 and spec.tie_breaker:
        winner, _ = await scope.evaluate(
            spec.tie_breaker, TIE_BREAKER, scope.input, tied=tied, tally=dict(tally)
        )
        if winner not in tied:
            problem = f"tie_breaker gave {quote(winner)}, and must give one of {tied}"
            raise NodeError(pb.ERROR_REASON_EXPRESSION_FAILED, problem)
    return pb.VoteResult(winner=winner, tally=tally, tied=len(tied) > 1, ballots=ballots)


def check(spec: pb.Voting, check: Check) -> None:
    check.count(spec, "samples")
    ballots = len(spec.voters) * max(spec.samples, 1)
    if not 2 <= ballots <= MAX_REPEATS:
        check.fault(
            "voters", f"with `samples`, must cast 2 to {MAX_REPEATS:,} ballots, not {ballots}"
        )
    check.count(spec, "min_successes", ballots)
    check.expression("vote_extractor", spec.vote_extractor, expressions.TEXT)
    check.expression("tie_breaker", spec.tie_breaker, TIE_BREAKER)
    if not spec.vote_extractor and not spec.choices:
        check.fault("choices", "set choices, a vote_extractor, or both")
    if len(spec.choices) > MAX_REPEATS:
        raise check.stop("choices", f"there may be {MAX_REPEATS:,}")
    taken = {""}
    for at, choice in enumerate(spec.choices):
        if (form := choice if spec.vote_extractor else normal_form(choice)) in taken:
            check.fault(f"choices[{at}]", f"{quote(choice)} is empty, or reads like an earlier one")
        taken.add(form)
    if spec.early_stop not in pb.EarlyStop.values():
        check.fault("early_stop", "is not a known value")
    if spec.HasField("confidence") and not 0.5 < spec.confidence < 1:
        check.fault("confidence", "must be above 0.5 and below 1")


def plan(spec: pb.Voting, _: pb.RunSpec) -> Plan:
    return Plan([(voter, spec.samples or 1) for voter in spec.voters])
