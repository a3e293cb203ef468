"""Numbers and states as people read them."""

from senate import v1 as pb

CUT_OFF = "the token limit cut off some text that went into this answer"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(usage: pb.Usage) -> str:
    return "~" * usage.estimated + count(usage.input_tokens + usage.output_tokens, "token")


def cost(usage: pb.Usage) -> str:
    if usage.model_calls and not usage.HasField("cost_usd"):
        return "cost unknown"
    dollars = usage.cost_usd
    digits = 2 if dollars >= 1 or not dollars else 4 if dollars >= 0.0001 else 6
    return f"{'~' * (usage.estimated and dollars > 0)}${dollars:,.{digits}f}"


def usage(used: pb.Usage) -> str:
    parts = [count(used.model_calls, "model call")]
    if used.tool_calls:
        parts.append(count(used.tool_calls, "tool call"))
    parts.append(f"{tokens(used)} ({used.input_tokens:,} in, {used.output_tokens:,} out)")
    return ", ".join([*parts, cost(used)])


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def state(run: pb.Run) -> str:
    return pb.RunState.Name(run.state).removeprefix("RUN_STATE_").lower()


def ranked(vote: pb.VoteResult) -> list[tuple[str, int]]:
    return sorted(vote.tally.items(), key=lambda each: (-each[1], each[0] != vote.winner, each[0]))


def tally(vote: pb.VoteResult) -> str:
    parts = [f"{choice} {votes}" for choice, votes in ranked(vote)]
    outcomes = [ballot.WhichOneof("outcome") for ballot in vote.ballots]
    for outcome, word in (("abstained", "abstained"), ("error", "failed"), ("skipped", "skipped")):
        if outcome in outcomes:
            parts.append(f"{outcomes.count(outcome)} {word}")
    return ", ".join(parts)
