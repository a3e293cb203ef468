"""An expression that is sure to fail is refused before any call, and no other is."""

import json
import re

import pytest

from senate import v1 as pb
from senate.flow.outputs import EXPRESSION_FIELDS
from tests.support.flows import (
    agent,
    batch,
    dag,
    debate,
    edge,
    loop,
    mixture,
    parallel,
    sequential,
    team,
    voting,
)
from tests.support.programs import ROOT

SCHEMA = {"type": "object", "properties": {"label": {}}, "additionalProperties": False}
TYPED = agent("typed", output_schema=json.dumps(SCHEMA))
VOTE = voting("a", samples=2, name="v", vote_extractor="'yes'")
READS_A = agent("r", input="outputs.a.text")


def after(node, source):
    return sequential(node, agent("r", input=source))


REFUSED = [
    (after("a", "outputs.a.txet"), "did you mean 'text'"),
    (after("a", "outputs['a']['usage']"), "no field 'usage'"),
    (after("a", "outputs.a.text.label"), "read through `data`"),
    (after("a", "outputs.a.vote.winner"), "'a' has no `vote`"),
    (after(parallel(VOTE), "outputs.parallel.vote.winner"), "'parallel' has no `vote`"),
    (after(VOTE, "outputs.v.vote.ballots"), "a vote has no field 'ballots'"),
    (after(VOTE, "outputs.v.vote.tied"), "must give a string, and gives bool"),
    (after("a", "string(outputs.a.text > 1)"), "no matching overload"),
    (after(TYPED, "data.lable"), "did you mean 'label'"),
    (after(TYPED, "outputs.typed.data.lable"), "did you mean 'label'"),
    (voting(TYPED, samples=2, vote_extractor="data.lable"), "did you mean 'label'"),
    (loop(TYPED, 2, should_stop="round > 1 && data.done"), "no key 'done'"),
    (dag([TYPED, "b"], edge("typed", "b", condition="data.risk > 2")), "no key 'risk'"),
    (sequential(TYPED, batch("b", items="data.topics")), "no key 'topics'"),
    (parallel("a", READS_A), "has not finished"),
    (sequential("b", READS_A, "a"), "has not finished"),
    (loop(sequential(READS_A, "a"), 2), "has not finished"),
    (dag(["a", "b", READS_A], "b>r"), "has not finished"),
    (debate("a", READS_A, max_rounds=2), "has not finished"),
    (team("a", READS_A), "has not finished"),
    (sequential("b", agent("a", output="outputs.a.text")), "has not finished"),
    (after("a", "input + vars.tone"), "no variable 'tone'"),
    (after("a", "input.matches('(') ? 'y' : 'n'"), "invalid regular expression"),
    (after("a", "regex.extract(input, '(a)(b)').orValue('')"), "capturing group"),
    (after("a", "regex.extract(input, 'a')"), ".orValue("),
    (after("a", "input + 'B'.substring(0, 2)"), "out of range"),
    (after("a", "input + string(1 / 0)"), "by zero"),
    (after("a", "finalChoice(input, [1])"), "no matching overload"),
]
ACCEPTED = [
    after("a", "outputs.a['text'] + string(size(outputs.a))"),
    after("a", "outputs.a.?data.?x.orValue('')"),
    after(VOTE, "outputs.v.vote.winner + string(outputs.v.vote.tally['yes'] + 1)"),
    after(VOTE, "string('winner' in outputs.v.vote) + outputs.v.vote['winner']"),
    after(VOTE, "outputs.v.vote.tally.map(k, k)[0] + string(outputs.v.data.label == null)"),
    after(TYPED, "has(data.other) ? data.other : data.?more.orValue('')"),
    after("a", "has(vars.tone) ? vars.tone : vars.?tone.orValue('dry')"),
    after("a", "true ? input : string(1 / 0)"),
    after("a", r"regex.replace(input, '(a)', r'\1')"),
    loop(sequential(agent("r", input="input == task ? input : outputs.a.text"), "a"), 2),
    loop(sequential(agent("r", input="outputs.?a.text.orValue('')"), "a"), 2),
    dag([parallel("a"), "b", READS_A], "parallel>b", "b>r"),
    dag(["a", agent("r", input="vars.tone")], edge("a", "r", condition="has(vars.tone)")),
    mixture("a", "b", synthesizer=READS_A),
    debate("a", "b", judge=READS_A, max_rounds=1, should_stop="outputs.b.text == ''"),
    sequential(batch("a", items="['1']"), parallel(READS_A)),
]


def test_what_is_sure_to_fail_is_refused(senate, model):
    for flow, words in REFUSED:
        refusal = senate.fails(flow)
        assert (refusal.reason, words in refusal.message) == ("INVALID_REQUEST", True), refusal
    assert model.requests == []


@pytest.mark.parametrize("flow", ACCEPTED)
def test_what_can_work_does(senate, model, flow):
    model.script = lambda _: '{"label": null}'
    assert senate.execute(flow).state == pb.RUN_STATE_SUCCEEDED


def test_the_fault_names_its_field_and_a_plan_needs_no_variables(senate):
    flow = dag(["a", "b"], edge("a", "b", transform="vars.tone"))
    assert list(senate.fails(flow).faults) == ["spec.node.dag.edges[0].transform"]
    assert senate.runs.PlanRun(pb.PlanRunRequest(spec={"node": flow})).max_model_calls == 2


def test_every_expression_field_is_known():
    proto = (ROOT / "proto/senate/v1/flow.proto").read_text()
    fields = re.findall(r"// An expression.*\n(?: *//.*\n)* *string (\w+) =", proto)
    assert set(fields) == set(EXPRESSION_FIELDS)
