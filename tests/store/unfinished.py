"""Saves runs that this version leaves unfinished: `python -m tests.store.unfinished`.

Their replies are ones that later versions read otherwise than 0.1.0 does. To it, JSON in a fence is
no data, `MISREAD` is a vote for B, and `UNREAD` is no vote. A saved file is never changed.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.flows import (
    agent,
    batch,
    by_name,
    dag,
    debate,
    echo,
    edge,
    loop,
    mixture,
    parallel,
    sequential,
    team,
    voting,
    who,
)
from tests.support.model import Reply, ScriptedModel, call, forever, http_error
from tests.support.server import eventually, server_in_thread, settings

SAVED = Path(__file__).with_name("unfinished_runs")

FENCED = '```json\n{"topics": ["p", "q"]}\n```'
MISREAD = "The answer is C.\nWrong option: B"
UNREAD = "The answer is (C)."
CHOICES = {"choices": ["A", "B", "C", "D"]}
SETTLED = {**CHOICES, "early_stop": "EARLY_STOP_SETTLED"}
WAS_READ = "(outputs.fenced.data == null ? 'unread' : 'read')"


def named(name, script):
    return agent(name, system_prompt=script)


def payer(name, **fields):
    return agent(name, tools=[{"name": "pay"}], **fields)


def then(*steps, read):
    """The steps, one that is stuck, and one that is given what `read` finds."""
    return sequential(*steps, "stuck", agent("last", input=read))


def misread_vote(**fields):
    return voting("b", "misread", "c", **SETTLED, **fields)


# By name: the flow, the text that it must end with, and the agents that may still be asked.
RUNS = {
    "vote with another winner": (
        then(voting("misread", named("m2", "misread"), "c", **CHOICES), read="outputs.voting.text"),
        f"last({MISREAD})",
        ["last", "stuck"],
    ),
    "vote with more waves": (
        then(misread_vote(), read="outputs.voting.vote.winner + outputs.b.text"),
        "last(BB)",
        ["last", "stuck"],
    ),
    "vote with fewer waves": (
        then(voting("unread", named("u2", "unread"), "b", **SETTLED), read="outputs.b.text"),
        "last(B)",
        ["last", "stuck"],
    ),
    "open vote": (
        voting("unread", named("u2", "unread"), payer("stuck payer"), **SETTLED),
        UNREAD,
        ["stuck payer"],
    ),
    "finished agent": (
        then("fenced", payer("payer", input=WAS_READ), read="outputs.payer.text"),
        "last(payer(unread))",
        ["last", "stuck"],
    ),
    "open agent": (
        sequential("fenced", payer("stuck payer", input=WAS_READ)),
        "stuck payer(unread)",
        ["stuck payer"],
    ),
    "open agent with a long input": (
        sequential("fenced", payer("stuck payer", input=f"{WAS_READ} + vars.long"), output="'ok'"),
        "ok",
        ["stuck payer"],
    ),
    "open parallel": (
        sequential("fenced", parallel(payer("payer"), "stuck", input=WAS_READ)),
        "## payer\npayer(unread)\n\n## stuck\nstuck(unread)",
        ["stuck"],
    ),
    "open mixture": (
        sequential(
            "fenced",
            mixture(agent("p", input=WAS_READ), "b", synthesizer="stuck", input="task"),
        ),
        "stuck(x\n\nProposed answers:\n\n## b\nB\n\n## p\np(unread))",
        ["stuck"],
    ),
    "loop that went on": (
        loop("counter", 5, should_stop="data != null"),
        '```json\n{"n": 3}\n```',
        ["counter"],
    ),
    "loop that stopped": (
        then(loop("fenced", 5, should_stop="data == null"), read="outputs.fenced.data.topics[0]"),
        "last(p)",
        ["last", "stuck"],
    ),
    "debate that stopped": (
        debate(
            "fenced", "b", max_rounds=3, should_stop="data[0] == null", judge="stuck", output="'ok'"
        ),
        "ok",
        ["stuck"],
    ),
    "debate that went on": (
        debate(
            "fenced",
            "rebutter",
            max_rounds=3,
            should_stop="data[0] != null",
            output="outputs.rebutter.text",
        ),
        "rebuttal",
        ["judge", "rebutter"],
    ),
    "open dag": (
        dag(
            ["fenced", sequential(payer("payer"), "stuck", name="taken"), "skipped", "odd"],
            edge("fenced", "taken", condition="data == null", transform="task"),
            edge("fenced", "skipped", condition="data != null"),
            edge("fenced", "odd", condition="data != null && data.missing"),
        ),
        "stuck(payer(x))",
        ["stuck"],
    ),
    "finished dag": (
        then(
            dag(
                ["fenced", "b", "c"],
                edge("fenced", "b", condition="data == null"),
                edge("fenced", "c", condition="data != null"),
            ),
            read="outputs.b.text + string(has(outputs.c))",
        ),
        "last(Bfalse)",
        ["last", "stuck"],
    ),
    "batch in which all failed": (
        then("b", batch("broken", items="['1', '2']"), read="'[' + outputs.batch.text + ']'"),
        "last([])",
        ["last", "stuck"],
    ),
    "open batch with other items": (
        sequential(
            "fenced",
            batch(
                payer("payer"),
                items="data == null ? ['1', '2', 'stuck'] : data.topics",
                max_concurrency=1,
            ),
        ),
        "payer(1)\n\npayer(2)\n\npayer(stuck)",
        ["payer"],
    ),
    "batch on rewritten text": (
        sequential(
            agent("typed", output_schema='{"type": "object"}', output='\'["1", "stuck"]\''),
            batch("item", items="data", max_concurrency=1),
        ),
        "item(1)\n\nitem(stuck)",
        ["item"],
    ),
    "root batch": (
        batch(
            sequential("item", agent("fenced", output="data.topics[0]")),
            items="['1', 'stuck']",
            max_concurrency=1,
        ),
        "",
        ["fenced", "item"],
    ),
    "vote after a failed item": (
        then(
            batch(agent("item", output="string(int(text.charAt(5)))"), items="['1', 'no']"),
            misread_vote(input="task"),
            read="outputs.voting.vote.winner",
        ),
        "last(B)",
        ["last", "stuck"],
    ),
    "open member": (
        team(sequential(misread_vote(), "stuck", name="member"), "idle"),
        "stuck(B)",
        ["lead", "stuck"],
    ),
    "finished team": (
        then(team(misread_vote(name="member"), "idle"), read="outputs.team.text"),
        "last(B)",
        ["last", "stuck"],
    ),
    "branch that is now refused": (
        sequential("b", "stuck", agent("last", input="input == '' ? outputs.b.txet : input")),
        "last(stuck(B))",
        ["last", "stuck"],
    ),
}


def _count(request):
    so_far = 0 if request.text == "x" else json.loads(request.text.split("\n")[1])["n"]
    return f'```json\n{{"n": {so_far + 1}}}\n```'


def _lead(request):
    if request.tool_results:
        return json.loads(request.tool_results[0])[0]["result"]
    return call("delegate_task", tasks=[{"agent": "member", "task": "x"}])


_PAYS = [Reply(tool_calls=[("pay", {})]), echo]
script = by_name(
    **{"payer": _PAYS, "stuck payer": _PAYS},
    fenced=FENCED,
    misread=MISREAD,
    unread=UNREAD,
    b="B",
    c="C",
    typed="{}",
    broken=http_error(400),
    counter=_count,
    rebutter="rebuttal",
    lead=_lead,
)


def is_stuck(request):
    """Whether the saved version got no reply to it."""
    if "pay" in request.tools and request.turn == 1:
        return False
    return (
        who(request).startswith("stuck")
        or request.text == "stuck"
        or (who(request) == "counter" and '"n": 2' in request.text)
        or (who(request) == "rebutter" and "Round 1" in request.text)
    )


def fill(location):
    with (
        ScriptedModel(lambda r: forever() if is_stuck(r) else script(r)) as model,
        server_in_thread(settings(model, location)) as senate,
    ):
        for at, (name, (flow, _, _)) in enumerate(RUNS.items(), 1):
            run_id = senate.start(flow, labels={"name": name}, vars={"long": "." * 5000})

            def has_come_to_rest(run_id=run_id, at=at):
                run = senate.get(run_id)
                for waiting in run.waiting_calls:
                    senate.answer(run_id, waiting, result={"text": "paid"})
                assert not run.HasField("finish_time"), run
                return sum(map(is_stuck, model.requests)) == at

            # Siblings of the stuck agent need a few more rounds to finish.
            eventually(has_come_to_rest)
            rounds = iter(range(30))
            eventually(lambda rounds=rounds: has_come_to_rest() and next(rounds, None) is None)


def main():
    with tempfile.TemporaryDirectory() as folder:
        fill(path := Path(folder) / "senate.db")
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        saved = SAVED / f"{version('senate')}.sqlite.gz"
        saved.write_bytes(gzip.compress(path.read_bytes()))


if __name__ == "__main__":
    main()
