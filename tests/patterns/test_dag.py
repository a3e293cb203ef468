from itertools import permutations

from tests.support.flows import agent, by_name, dag, echo, edge, sequential, voting, who
from tests.support.server import flatten, only, until


def skipped(senate, run):
    ends = only(senate.events(run.id), "node_finished")
    return {event.path for event in ends if event.node_finished.skipped}


def test_a_join_after_uneven_branches_runs_once(senate, model):
    model.script = echo
    run = senate.execute(dag("abcj", "a>b", "b>c", "c>j", "a>j"))
    assert run.output.text == "j(## a\na(x)\n\n## c\nc(b(a(x))))"
    assert run.usage.model_calls == 4


def test_a_join_after_an_if_else_runs_once_and_skips_are_reported(senate, model):
    model.script = by_name(a='{"severity": 4}')
    flow = dag(
        ["a", "high", "low", "lower", "join"],
        edge("a", "high", condition="data.severity >= 3", transform="text.upperAscii()"),
        edge("a", "low", condition="data.severity < 3"),
        *("low>lower", "high>join", "lower>join"),
    )
    run = senate.execute(flow)
    assert run.output.text == 'join(high({"SEVERITY": 4}))'
    assert skipped(senate, run) == {"dag/low", "dag/lower"}


def test_a_required_edge_that_is_not_followed_skips_its_target(senate, model):
    model.script = echo
    run = senate.execute(dag("abj", "a>j", edge("b", "j", condition="false", required=True)))
    assert run.output.text == "## a\na(x)\n\n## b\nb(x)"
    assert skipped(senate, run) == {"dag/j"}


def test_a_chain_does_not_wait_for_a_slow_node_beside_it(senate, model):
    async def slow(_):
        await until(lambda: "c" in map(who, model.requests))
        return "slow"

    model.script = by_name(s=slow)
    assert senate.text(dag("sabc", "a>b", "b>c")) == "## c\nc(b(a(x)))\n\n## s\nslow"


def test_expressions_see_ancestors_and_no_other_node(senate, model):
    async def after_u(_):
        await until(lambda: "v" in map(who, model.requests))
        return "A"

    model.script = by_name(a=after_u)
    last = agent("c", input="outputs.a.text + string(has(outputs.u))")
    flow = dag(["a", "b", last, "u", "v"], "a>b", "u>v", edge("b", "c", condition="has(outputs.a)"))
    flow.output = "outputs.c.text"
    assert senate.text(flow) == "c(Afalse)"


def test_a_condition_that_errors_fails_the_dag(senate):
    failure = senate.fails(dag("ab", edge("a", "b", condition="data.missing")))
    assert (failure.reason, failure.path) == ("EXPRESSION_FAILED", "dag")


def test_the_branch_that_was_taken_is_final(senate):
    flow = dag("abc", edge("a", "b", condition="true"), edge("a", "c", condition="false"))
    deltas = only(flatten(senate.stream(flow)), "text_delta")
    assert {event.path: event.text_delta.final for event in deltas} == {
        "dag/a": False,
        "dag/b": True,
    }


def test_the_deepest_of_a_name_is_seen_whatever_the_order_of_edges(senate):
    old, new = (sequential(agent("w", output=f"'{name}'"), name=name) for name in ("old", "new"))
    reader = agent("reader", output="outputs.w.text")
    edges = ["old>new", "new>via", "via>reader", "old>reader"]
    for order in permutations(edges):
        assert senate.text(dag([reader, "via", new, old], *order)) == "new"


def test_the_result_is_one_nodes_whole_output_whichever_others_ran(senate, model):
    model.script = by_name(v1="yes", v2="yes")
    last = voting("v1", "v2", name="last", choices=["yes"])
    edges = [edge("gate", "extra", condition="task == 'more'"), "first>last", "extra>last"]
    flow = dag(["gate", "first", "extra", last, "after"], *edges, "last>after", result="last")
    for text in ("more", "less"):
        output = senate.execute(flow, text).output
        assert (output.text, output.vote.winner) == ("yes", "yes")


def test_only_the_results_text_is_streamed_as_final(senate):
    events = flatten(senate.stream(dag(["a", "b", "c"], "a>b", result="a")))
    assert {event.path for event in events if event.text_delta.final} == {"dag/a"}


def test_a_result_that_is_skipped_or_unknown_fails(senate):
    flow = dag(["a", "b"], edge("a", "b", condition="text == ''"), result="b")
    assert senate.fails(flow).reason == "RESULT_SKIPPED"
    flow.dag.result = "bb"
    assert "did you mean 'b'" in senate.fails(flow).faults["spec.node.dag.result"]
