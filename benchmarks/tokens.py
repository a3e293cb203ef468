"""Model calls and input tokens saved: by early stopping, a debate's window, and prompt caches."""

import json
import random
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from benchmarks import shapes
from benchmarks.caller import Senate, numbered
from benchmarks.report import Cell, Report, at_least, at_most, figure, table, times
from benchmarks.rig import Rig
from senate import v1 as pb
from tests.support import flows
from tests.support.model import Reply, Request, ScriptedModel

QUESTIONS = 1000
VOTERS = numbered(21)
# The more choices, the more rarely wrong voters agree. The last stands for an open question.
CHOICES = (2, 4, 100)
LEAST_ACCURACY, MOST_ACCURACY = 0.6, 0.97
# By title: the vote's fields, the least saving in calls, and the most winners changed in a hundred.
RULES = {
    "`SETTLED`": ({"early_stop": "EARLY_STOP_SETTLED"}, 1.5, 0),
    "`CONFIDENT`": ({"early_stop": "EARLY_STOP_CONFIDENT"}, 3, 2),
    "`CONFIDENT` at 0.9": ({"early_stop": "EARLY_STOP_CONFIDENT", "confidence": 0.9}, None, None),
}
EARLY_STOP_HEADER = [
    "`early_stop`",
    "Voters differ: fewer calls",
    "winners changed",
    "Questions differ: fewer calls",
    "winners changed",
]

CHARS_PER_TOKEN = 4
SPEECH_TOKENS = 200
WINDOW = 2


async def run(rig: Rig) -> Report:
    with ScriptedModel() as model:
        claude = {"transport": "anthropic", "base_url": model.origin}
        async with rig.senate(model, providers={"claude": claude}) as senate:
            stops = [
                await _early_stop_row(senate, model, rule, choices, rig.size(QUESTIONS))
                for rule in RULES
                for choices in map(numbered, CHOICES)
            ]
            windows = [await _window(senate, model, rounds) for rounds in (3, 10)]
            prefixes = [
                [title, *await _reuse(senate, model, node)]
                for title, node in {
                    "Debate, 10 rounds": shapes.debate(10),
                    f"Debate, 10 rounds, window {WINDOW}": shapes.debate(10, WINDOW),
                    "Tool loop, 10 turns": shapes.tool_loop(10),
                }.items()
            ]
    return Report(
        {
            "early-stop": table(EARLY_STOP_HEADER, stops),
            "window": table(["Input tokens", "No window", f"Window {WINDOW}", "Fewer"], windows),
            "prefixes": table(
                ["Share of input", "Repeats an earlier prefix", "Under an Anthropic cache mark"],
                prefixes,
            ),
        }
    )


def _ballots(question: str, choices: list[str], by_voter: bool) -> dict[str, str]:
    """Each voter has its own accuracy, or else each question. They err on any wrong choice."""
    chance = random.Random(question)
    accuracies = [chance.uniform(LEAST_ACCURACY, MOST_ACCURACY)] * len(VOTERS)
    if by_voter:
        step = (MOST_ACCURACY - LEAST_ACCURACY) / (len(VOTERS) - 1)
        accuracies = [LEAST_ACCURACY + at * step for at in range(len(VOTERS))]
        chance.shuffle(accuracies)  # Callers do not know whom to declare first.
    right, *wrong = chance.sample(choices, len(choices))
    return {
        name: right if chance.random() < accuracy else chance.choice(wrong)
        for name, accuracy in zip(VOTERS, accuracies, strict=True)
    }


async def _early_stop_row(
    senate: Senate, model: ScriptedModel, rule: str, choices: list[str], count: int
) -> list[Cell]:
    fields, least_saving, most_changed = RULES[rule]
    vote = flows.voting(*VOTERS, choices=choices, **fields)
    row: list[Cell] = [f"{rule}, {len(choices)} choices"]
    for by_voter in (True, False):
        ballots = {question: _ballots(question, choices, by_voter) for question in numbered(count)}
        calls, changed = await _hold_votes(senate, model, vote, ballots)
        row.append(at_least(len(VOTERS) * count / calls, least_saving, "x"))
        row.append(at_most(100 * changed / count, most_changed, "%"))
    return row


async def _hold_votes(
    senate: Senate, model: ScriptedModel, vote: pb.Node, ballots: dict[str, dict[str, str]]
) -> tuple[int, int]:
    """Gives the model calls, and how many winners differ from those of all the ballots."""
    model.reset(lambda request: ballots[request.text.split()[0]][flows.who(request)])
    run = await senate.execute(flows.batch(vote, max_concurrency=16), inputs=ballots)
    assert (run.output.batch.succeeded, run.usage.model_calls) == (
        len(ballots),
        len(model.requests),
    )

    changed = 0
    for item, cast in zip(await senate.items(run.id), ballots.values(), strict=True):
        tally = Counter(cast.values())
        changed += item.output.vote.winner != max(sorted(tally), key=tally.get)
    return run.usage.model_calls, changed


def _speak(request: Request) -> Reply:
    """No two speeches are alike, so that no prefix is the same by chance."""
    prompt = request.system + request.text
    speech = random.Random(prompt).randbytes(SPEECH_TOKENS * CHARS_PER_TOKEN // 2).hex()
    return Reply(speech, input_tokens=len(prompt) // CHARS_PER_TOKEN)


async def _window(senate: Senate, model: ScriptedModel, rounds: int) -> list[Cell]:
    model.reset(_speak)
    whole, windowed = [
        (await senate.execute(shapes.debate(rounds, window))).usage for window in (None, WINDOW)
    ]
    assert whole.model_calls == windowed.model_calls == 3 * rounds + 1
    saving = times(whole.input_tokens / windowed.input_tokens)
    return [f"Debate, {rounds} rounds", whole.input_tokens, windowed.input_tokens, saving]


async def _reuse(senate: Senate, model: ScriptedModel, node: pb.Node) -> list[str]:
    shares = []
    for name, share in (("test/m", _repeated_share), ("claude/m", _marked_share)):
        model.reset(shapes.call_tools if node.HasField("agent") else _speak)
        await senate.execute_with_tools(node, model=name)
        shares.append(f"{figure(100 * share([request.body for request in model.requests]))}%")
    return shares


def _repeated_share(bodies: list[dict]) -> float:
    """What a cache that needs no marks, such as OpenAI's, could serve."""
    prompts = [json.dumps([body.get("tools"), body["messages"]]) for body in bodies]
    repeated = sum(
        max((sum(takewhile(bool, map(eq, prompt, earlier))) for earlier in prompts[:at]), default=0)
        for at, prompt in enumerate(prompts)
    )
    return repeated / sum(map(len, prompts))


def _marked_share(bodies: list[dict]) -> float:
    """What Anthropic's cache could serve: whole blocks, up to a mark in an earlier request."""
    cache: set[str] = set()
    served = sent = 0
    for body in bodies:
        prefix, hit, marked = "", 0, []
        for block in _blocks(body):
            prefix += json.dumps({key: it for key, it in block.items() if key != "cache_control"})
            hit = len(prefix) if prefix in cache else hit
            marked += [prefix] if "cache_control" in block else []
        cache.update(marked)
        served, sent = served + hit, sent + len(prefix)
    return served / sent


def _blocks(body: dict) -> Iterator[dict]:
    contents = [message["content"] for message in body["messages"]]
    for content in [body.get("tools", []), body.get("system", []), *contents]:
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content
