import json

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.engine.sandbox import WORKERS
from senate.flow.expressions import TEXT, ExpressionError, check_expression, evaluate
from tests.support.flows import agent, batch, by_name, echo, loop, parallel, sequential, voting


def test_input_and_output_see_the_task_vars_and_earlier_outputs(senate, model):
    model.script = echo
    last = agent("c", input="[task, vars.tone, outputs.a.text, input].join('|')")
    flow = sequential(parallel("a"), "b", last, output="outputs.c.text + '!'")
    assert senate.text(flow, vars={"tone": "dry"}) == "c(x|dry|a(x)|b(## a\na(x)))!"


def test_a_sibling_that_runs_at_once_is_never_seen(senate):
    late = sequential("b1", "b2", agent("b3", input="input == '' ? '' : outputs.a.text"))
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
        "cel.bind(a, task, " + "cel.bind(a, a+a+a+a+a+a+a+a, " * 10 + "a" + ")" * 11,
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


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('"B".substring(0, 1)', "B"),
        (".task + .vars.v + .outputs.a.data.k[0]", "xyp"),
        ("[1].map(task, .task)[0]", "x"),
        ("cel.bind(outputs, {'z': 'mine'}, outputs.z)", "mine"),
        ("outputs // a comment\n.a['data'].k.join()", "pq"),
        ("'outputs.nobody.text'", "outputs.nobody.text"),
        ("string(type(data) == map)", "true"),
        (r"regex.extract(text, r'(\w)\W+$').orValue('')", "q"),
        ("regex.extractAll(text, '[a-z]').reverse().join()", "qpk"),
        ("regex.replace(task, 'x', 'z')", "z"),
        ("data.?missing.orValue('none')", "none"),
        ("dyn((data.k + data.k).distinct()).sort().last().value()", "q"),
        ("data.k.sortBy(each, each == 'p' ? 1 : 0).join()", "qp"),
        ("finalNumber('It costs $1,080.00')", "1080"),
        ("finalNumber('No idea') + finalChoice('No idea', ['A', 'B'])", ""),
        ("finalChoice('The answer is (B).', ['A', 'B'])", "B"),
    ],
)
def test_an_expression_gives_what_it_says(senate, model, source, value):
    model.script = lambda _: '{"k": ["p", "q"]}'
    assert senate.text(sequential("a", output=source), vars={"v": "y"}) == value


@given(st.text("aé\0😀", max_size=4), st.integers(-1, 5), st.integers(-1, 5))
def test_a_substring_counts_characters_and_may_reach_the_end(text, start, end):
    source = f"text.substring({start}, {end})"
    if 0 <= start <= end <= len(text):
        assert evaluate(source, TEXT, {"text": text}) == text[start:end]
    else:
        with pytest.raises(ExpressionError, match="out of range"):
            evaluate(source, TEXT, {"text": text})


def test_a_vote_is_read_through_outputs_also_from_the_node_that_ends_with_it(senate, model):
    model.script = by_name(a="A", b="B", c="B")
    read = "'%s %d %s %s'.format([v.winner, v.tally.A, v.tied, outputs.around.vote.winner])"
    vote = sequential(voting("a", "b", "c", name="v", choices=["A", "B"]), name="around")
    flow = sequential(vote, agent("next", input=f"cel.bind(v, outputs.v.vote, {read})"))
    assert senate.text(flow) == "next(B 1 false B)"


@pytest.mark.parametrize(
    ("source", "chars", "cheap"),
    [
        ("finalNumber(text)", 100_000, True),
        ("finalChoice(text, ['A', 'B'])", 100_000, True),
        ("cel.bind(n, finalNumber(text), n == '' ? 'none' : n)", 50_000, True),
        (r"regex.extract(text, r'Answer: (\d+)').orValue('')", 50_000, True),
        ("finalNumber(text)", 1_000_000, False),
        ("[" + "finalChoice(text, ['A'])," * 200 + "][0]", 1000, False),
        ("string(text.matches('(a|b)*a(a|b){900}'))", 1, False),
        (r"string(text.matches(r'\pL\pL\pL'))", 1, False),
        ("string(text.matches('a[ab]{99}'))", 120_000, False),
        ("string(text.matches(text))", 1, False),
        ("string(text.indexOf(text + 'b'))", 100_000, False),
        ("regex.extractAll(text, 'a*b|a')[0]", 1, False),
        ("regex.replace(text, '', text)", 1, False),
        (".regex.replace(text, '', text)", 1, False),
        ("string(size(lists.range(999999999)))", 1, False),
        ("text.split('').distinct()[0]", 1, False),
        ("cel.bind(a, 'x', " + "cel.bind(a, a+a+a+a, " * 12 + "a" + ")" * 13, 1, False),
    ],
)
def test_only_what_is_sure_to_be_quick_runs_in_the_server_itself(source, chars, cheap):
    assert check_expression(source, TEXT).is_cheap({"text": "a" * chars}) == cheap


def test_an_expression_whose_type_explodes_is_refused_before_it_is_typed():
    with pytest.raises(ExpressionError, match="maps with computed keys"):
        check_expression("[1]" + ".map(a, {{a: a}: {a: a}})" * 16, TEXT)


@pytest.mark.parametrize(
    ("value", "kind"),
    [("{}", "map"), ("[]", "list"), ('"x"', "string"), ("1", "int"), ("null", "null_type")],
)
def test_the_name_of_a_type_is_no_variable(senate, model, value, kind):
    model.script = lambda _: value
    test = f"type(outputs.a.data) == {kind} && type(data) != bool ? 'same' : 'other'"
    assert senate.text(sequential("a", output=test)) == "same"


def test_a_text_may_be_compared_with_null(senate):
    flow = sequential("a", output="outputs.a.text != null ? outputs.a.text : ''")
    assert senate.text(flow) == "ok"
