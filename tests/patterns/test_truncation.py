"""`Output.truncated` is set if, and only if, some text that went into the output was cut off."""

import pytest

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
)
from tests.support.model import Reply, call, http_error
from tests.support.server import only

CUT = agent("cut", allow_truncation=True)
READS_TASK = agent("a", input="task")
DELEGATES = call("delegate_task", tasks=[{"agent": "cut", "task": "go"}])

TRUNCATED = {
    "agent": CUT,
    "earlier step": sequential(CUT, "a", "b"),
    "branch": parallel("a", CUT),
    "first iteration": loop(CUT, 3),
    "debater": debate("a", CUT, max_rounds=2),
    "judge": debate("a", "b", judge=CUT, max_rounds=1),
    "losing ballot": voting("a", "b", CUT, vote_extractor="string(text == 'half')"),
    "proposal": mixture("a", CUT, layers=2),
    "edge": dag([CUT, "a", "b"], "cut>b", "a>b"),
    "transformed edge": dag([CUT, "a"], edge("cut", "a", transform="text + '!'")),
    "end of a dag": dag([CUT, "a"]),
    "item": batch(CUT, items="['1', '2']"),
    "source of the items": sequential(CUT, batch("a", items="[input]")),
    "member": team(CUT, "a"),
    "lead's input": sequential(CUT, team("a", "b", lead={"system_prompt": "plain"})),
    "input expression": sequential(CUT, agent("a", input="input + '!'")),
    "outputs in an input": sequential(CUT, READS_TASK, agent("b", input="outputs.cut.text")),
    "outputs in an output": sequential(CUT, READS_TASK, output="outputs.cut.text"),
    "outputs by a computed name": sequential(CUT, agent("a", input="outputs['c' + 'ut'].text")),
}
WHOLE = {
    "step that is not read": sequential(CUT, READS_TASK),
    "pattern that does not read it": sequential(CUT, parallel(READS_TASK)),
    "output that does not read it": sequential("a", CUT, output="outputs.a.text"),
    "only its flag is read": sequential(CUT, agent("a", input="string(outputs.cut.truncated)")),
    "only its presence is tested": sequential(CUT, agent("a", input="string(has(outputs.cut))")),
    "edge that passes other text": dag([CUT, "a"], edge("cut", "a", transform="task")),
    "beside the result": dag([CUT, "a"], result="a"),
}


def cut_once():
    replies = iter([Reply("half", finish_reason="length")])
    return by_name(cut=lambda _: next(replies, "whole"), lead=[DELEGATES, "done"])


@pytest.mark.parametrize("name", TRUNCATED | WHOLE)
def test_a_cut_off_reply_marks_all_that_it_went_into(senate, model, name):
    flow = (TRUNCATED | WHOLE)[name]
    model.script = cut_once()
    assert senate.execute(flow).output.truncated == (name in TRUNCATED)
    model.script = by_name(cut="half", lead=[DELEGATES, "done"])
    assert not senate.execute(flow).output.truncated


@pytest.mark.parametrize("flow", [team(CUT, "a"), sequential(parallel(CUT), "lead")])
def test_the_mark_survives_a_resume(senate, model, flow):
    script = cut_once()
    model.script = lambda r: http_error(400) if "half" in str(r.messages) else script(r)
    run_id = senate.fails(flow).run_id
    model.script = echo
    assert senate.resume(run_id).output.truncated
    assert sum("cut" in e.path for e in only(senate.events(run_id), "model_call_finished")) == 1
