import json

import psutil
import pytest

from senate.engine.sandbox import WORKERS
from tests.support.flows import agent, batch, echo, loop, parallel, sequential


def test_input_and_output_see_the_task_vars_and_earlier_outputs(senate, model):
    model.script = echo
    last = agent("c", input="[task, vars.tone, outputs.a.text, input].join('|')")
    flow = sequential(parallel("a"), "b", last, output="outputs.c.text + '!'")
    assert senate.text(flow, vars={"tone": "dry"}) == "c(x|dry|a(x)|b(## a\na(x)))!"


def test_a_sibling_that_runs_at_once_is_never_seen(senate):
    late = sequential("b1", "b2", agent("b3", input="outputs.a.text"))
    failure = senate.fails(parallel("a", late))
    assert (failure.reason, failure.path) == ("EXPRESSION_FAILED", "parallel/sequential/b3")
    assert "outputs.a.text" in failure.message


def test_the_latest_of_a_name_is_seen(senate, model):
    model.script = echo
    body = agent("a", input="has(outputs.a) ? 'saw ' + outputs.a.text : 'first'")
    assert senate.text(loop(body, 3)) == "a(saw a(saw a(first)))"


def test_nothing_after_a_nul_is_dropped(senate, model):
    model.script = lambda _: json.dumps({"k": ["p\0q"]})
    flow = agent("a", input="input + '!'", output="task + data.k[0]")
    assert senate.text(flow, "x\0y") == "x\0yp\0q"
    assert model.requests[-1].text == "x\0y!"


def test_a_value_of_the_wrong_type_is_never_taken_as_false(senate, model):
    model.script = lambda _: '{"done": "yes"}'
    assert "must give a bool" in senate.fails(loop("a", 2, should_stop="data.done")).message


@pytest.mark.parametrize(
    "expression",
    [
        "task" + ".replace('x', task)" * 6,
        "[task]" + ".map(a, a+a+a+a+a+a+a+a)" * 10 + "[0]",
        "string(task.split('').all(a, task.split('').all(b, task.split('').all(c, true))))",
    ],
)
def test_an_expression_that_explodes_fails_its_node_and_spares_the_server(senate, expression):
    assert senate.fails(agent("a", input=expression), "x" * 100).reason == "EXPRESSION_FAILED"
    assert senate.text(agent("a", output="[text].map(t, t + t)[0]")) == "okok"


def test_cancels_while_workers_start_leave_no_stray_process(serve_process):
    server = serve_process()
    in_a_worker = "[task].map(t, t + t)[0]"
    hasty = agent("a", output=in_a_worker, limits={"timeout": {"nanos": 30_000_000}})
    for _ in range(6):
        server.caller.finish(server.caller.start(hasty))
    assert server.caller.text(agent("a", output=in_a_worker)) == "xx"
    assert len(psutil.Process(server.process.pid).children()) <= WORKERS


def test_a_flow_that_repeats_without_ever_calling_a_model_is_stopped(senate, monkeypatch):
    monkeypatch.setattr("senate.engine.context.MAX_NODES_WITHOUT_A_CALL", 500)
    assert senate.fails(loop(loop(batch("a", items="[]"), 10_000), 10_000)).reason == "NODE_LIMIT"


def test_a_map_is_walked_and_written_in_one_order_in_every_process(senate, model):
    model.script = lambda request: request.text
    document = json.dumps(dict.fromkeys("hgfedcba", 1))
    flow = batch("a", items="[data, data.map(k, k).join(), data.filter(k, k < 'e').join()]")
    texts = [item.output.text for item in senate.execute(flow, document).output.batch.items]
    assert (list(json.loads(texts[0])), texts[1:]) == (list("abcdefgh"), ["abcdefgh", "abcd"])
    assert senate.text(agent("a", output="[text].map(t, t + '.map(')[0]"), "y") == "y.map("


@pytest.mark.parametrize("items", ["[type(1)]", "[0.0 / 0.0]", "[b'x']"])
def test_an_item_that_json_cannot_hold_fails_the_batch(senate, items):
    assert senate.fails(batch("a", items=items)).reason == "EXPRESSION_FAILED"


def test_an_integer_beyond_64_bits_is_a_string(senate, model):
    model.script = lambda _: json.dumps({"n": 2**70})
    assert senate.text(agent("a", output="data.n")) == str(2**70)
