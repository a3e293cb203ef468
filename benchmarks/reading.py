"""How well votes and `finalNumber` read the recorded replies of real models."""

import gzip
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from benchmarks.caller import Senate, numbered
from benchmarks.report import Cell, Report, at_least, at_most, figure, table
from benchmarks.rig import Rig
from senate.flow.reading.choices import final_choice
from senate.flow.reading.numbers import final_number
from tests.support import flows
from tests.support.model import ScriptedModel

LETTERS = list(ascii_uppercase[:10])
# The rules were tuned on the questions in the first slice.
HALVES = {"Tuned on": slice(0, None, 2), "Held out": slice(1, None, 2), "All": slice(None)}


class Vote(NamedTuple):
    gold: str
    winner: str
    # For each reply: Senate's reading, and the reference's. "" is no answer.
    readings: list[tuple[str, str]]


async def run(rig: Rig, answers: Path) -> Report:
    letters = _questions(answers / "replies_mmlu_pro.jsonl.gz", rig)
    sums = _questions(answers / "replies_gsm8k.jsonl.gz", rig)
    with ScriptedModel() as model:
        async with rig.senate(model) as senate:
            chosen = await _hold_votes(senate, model, letters, choices=LETTERS)
            computed = await _hold_votes(senate, model, sums, vote_extractor="finalNumber(text)")
    costs = [
        ["`choices`", *_microseconds(letters, lambda reply: final_choice(reply, LETTERS))],
        ["`finalNumber`", *_microseconds(sums, final_number)],
    ]
    return Report(
        {
            "reading-choices": _by_half("`choices`, MMLU-Pro", chosen, _agreement),
            "reading-numbers": _by_half("`finalNumber`, GSM8K", computed, _accuracy),
            "reading-cpu": table(["CPU µs for one reply", "Median", "Mean", "Most"], costs),
        }
    )


def _questions(path: Path, rig: Rig) -> list[dict]:
    with gzip.open(path) as lines:
        questions = list(map(json.loads, lines))
    return questions[: rig.size(len(questions))]


async def _hold_votes(
    senate: Senate, model: ScriptedModel, questions: list[dict], **reading: object
) -> list[Vote]:
    """Each recorded model is a voter."""
    by_input = dict(zip(numbered(len(questions)), questions, strict=True))
    voters = dict(zip(numbered(len(names := list(questions[0]["replies"]))), names, strict=True))
    model.reset(
        lambda request: by_input[request.text.split()[0]]["replies"][voters[flows.who(request)]]
    )
    flow = flows.batch(flows.voting(*voters, **reading), max_concurrency=8)
    run = await senate.execute(flow, inputs=list(by_input))
    assert run.output.batch.succeeded == len(questions)
    votes = []
    for question, item in zip(questions, await senate.items(run.id), strict=True):
        vote = item.output.vote
        readings = [(each.vote, question["answers"][voters[each.voter]]) for each in vote.ballots]
        votes.append(Vote(question["gold"], vote.winner, readings))
    return votes


def _by_half(
    title: str, votes: list[Vote], measure: Callable[[list[Vote]], dict[str, Cell]]
) -> str:
    columns = [measure(votes[half]) | _winners(votes[half]) for half in HALVES.values()]
    return table([title, *HALVES], [[row, *(each[row] for each in columns)] for row in columns[0]])


def _agreement(votes: list[Vote]) -> dict[str, Cell]:
    readings = [pair for vote in votes for pair in vote.readings]
    stated = [(ours, theirs) for ours, theirs in readings if theirs]
    agreed = _percent([ours == theirs for ours, theirs in stated])
    contradicted = _percent([ours not in ("", theirs) for ours, theirs in stated])
    return {
        "Replies": len(readings),
        "The reference reads an answer": len(stated),
        "Of those, Senate agrees": at_least(agreed, 97, "%"),
        "Of those, Senate contradicts": at_most(contradicted, 1, "%"),
        "Only Senate reads an answer": sum(bool(ours and not theirs) for ours, theirs in readings),
    }


def _accuracy(votes: list[Vote]) -> dict[str, Cell]:
    ours, theirs = (
        [pair[side] == vote.gold for vote in votes for pair in vote.readings] for side in (0, 1)
    )
    return {
        "Replies": len(ours),
        "Right, as Senate reads them": f"{figure(_percent(ours))}%",
        "Right, by their last number": f"{figure(_percent(theirs))}%",
    }


def _winners(votes: list[Vote]) -> dict[str, Cell]:
    def reference_winner(vote: Vote) -> str:
        tally = Counter(theirs for _, theirs in vote.readings if theirs)
        return max(sorted(tally), key=tally.__getitem__, default="")

    ours = _percent([vote.winner == vote.gold for vote in votes])
    theirs = _percent([reference_winner(vote) == vote.gold for vote in votes])
    return {
        "The vote is right": f"{figure(ours)}%",
        "The same, on the reference's readings": f"{figure(theirs)}%",
    }


def _percent(outcomes: list[bool]) -> float:
    return 100 * statistics.fmean(outcomes)


def _microseconds(questions: list[dict], read: Callable[[str], str]) -> list[float]:
    def once(reply: str) -> float:
        start = time.thread_time_ns()
        read(reply)
        return (time.thread_time_ns() - start) / 1000

    replies = [reply for question in questions for reply in question["replies"].values()]
    costs = [statistics.median(once(reply) for _ in range(3)) for reply in replies]
    return [statistics.median(costs), statistics.fmean(costs), max(costs)]
