"""A node's data is the same value wherever it is read."""

import json

import pytest

from tests.support.flows import (
    agent,
    batch,
    by_name,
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
from tests.support.model import http_error

DATA = {"topics": ["p", "q"]}
FENCED = f"Here they are:\n```json\n{json.dumps(DATA)}\n```"
TYPED = {"system_prompt": "typed", "output_schema": '{"type": "object"}'}
SCRIPT = by_name(a=FENCED, a2=FENCED, typed=json.dumps(DATA), broken=http_error(400))

GIVERS = {
    "fenced": agent("a"),
    "typed": agent("t", **TYPED),
    "fenced, rewritten": agent("a", output="'prose'"),
    "typed, rewritten": agent("t", output="'[0]'", **TYPED),
    "written by an expression": agent("b", output=f"'{json.dumps(DATA)}'"),
    "sequential": sequential("b", agent("t", output="'prose'", **TYPED)),
    "loop": loop("a", 2),
    "debate": debate("b", "c", judge="a", max_rounds=1),
    "voting": voting("a", "a2", vote_extractor="data.topics[0]"),
    "mixture": mixture("b", "c", synthesizer="a"),
    "dag": dag(["a", "b"], result="a"),
    "orchestrator": team("a"),
}


@pytest.mark.parametrize("giver", GIVERS.values(), ids=GIVERS)
def test_the_next_step_outputs_and_the_result_agree(senate, model, giver):
    model.script = SCRIPT
    giver = sequential(giver, name="giver")
    assert json.loads(senate.execute(giver).output.data_json) == DATA
    (item,) = senate.execute(batch(giver), inputs=["x"]).output.batch.items
    assert json.loads(item.output.data_json) == DATA
    for items in ("data.topics", "outputs.giver.data.topics"):
        assert senate.text(sequential(giver, batch("r", items=items))) == "r(p)\n\nr(q)"


READER = agent("r", input="data.topics.join()")


@pytest.mark.parametrize(
    "around",
    [
        READER,
        sequential(READER),
        parallel(READER),
        loop(READER, 1),
        dag([READER]),
        team(READER),
        voting(READER, samples=2, choices=["r(pq)"], vote_extractor="text"),
        mixture(READER, "b"),
    ],
    ids=lambda node: node.WhichOneof("kind"),
)
def test_data_goes_wherever_the_input_is_passed_on(senate, model, around):
    model.script = SCRIPT
    assert "r(pq)" in senate.text(sequential(GIVERS["typed, rewritten"], around))


def test_an_edge_passes_data_on_unless_it_transforms_the_text(senate, model):
    model.script = SCRIPT
    nodes = [GIVERS["typed, rewritten"], READER]
    assert senate.text(dag(nodes, "t>r")) == "r(pq)"
    assert senate.text(dag(nodes, edge("t", "r", transform="""'{"topics": ["z"]}'"""))) == "r(z)"


@pytest.mark.parametrize(
    ("items", "data"),
    [([], []), (["[1]"], [[1]]), (["```\n{}\n```", "bad", "prose", "2"], [{}, None, 2])],
)
def test_an_inner_batch_has_the_list_of_its_successful_items_data(senate, model, items, data):
    model.script = lambda request: http_error(400) if request.text == "bad" else request.text
    inner = batch("a", items=json.dumps(items))
    assert json.loads(senate.execute(sequential(inner)).output.data_json) == data
    reader = agent("r", input="string(data == outputs.batch.data) + string(size(data))")
    assert senate.text(sequential(inner, reader)) == f"true{len(data)}"
    assert senate.execute(inner).output.data_json == ""


def test_prose_has_no_data(senate):
    assert senate.execute(agent("a")).output.data_json == ""
    assert senate.text(agent("a", output="string(data == null)")) == "true"
