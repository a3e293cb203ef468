import select
import socket
from itertools import combinations

import grpc
import pytest

from senate import v1 as pb
from tests.support.flows import (
    agent,
    batch,
    dag,
    debate,
    edge,
    loop,
    mixture,
    parallel,
    pattern,
    sequential,
    team,
    voting,
)
from tests.support.server import only, refused

DOUBLING = "[task]" + ".map(a,a+a)" * 27 + "[0]"
PNG = pb.Attachment(name="p", media_type="image/png", data=b"1")

BAD_FLOWS = [
    (pb.Node(), "", "needs one of"),
    (pb.Node(use="nothing"), "use", "no flow or agent"),
    (agent("a/b"), "name", "'/'"),
    (agent("a" * 65), "name", "64"),
    (agent("a", model="nowhere/m"), "agent.model", "nowhere"),
    (agent("a", model="local/some/model"), "agent.model", "local"),
    (agent("a", fallback_models=["bare"]), "agent.fallback_models[0]", "provider/model"),
    (agent("a", temperature=float("nan")), "agent.temperature", "0 to 2"),
    (agent("a", max_turns=0), "agent.max_turns", "from 1"),
    (agent("a", output_schema="{"), "agent.output_schema", "not valid JSON"),
    (agent("a", output_schema='{"type": "text"}'), "agent.output_schema", "not a usable"),
    (agent("a", output_schema=" " * 70_000), "agent.output_schema", "65,536"),
    (agent("a", tools=[{"name": "a b"}]), "agent.tools[0].name", "letters"),
    (agent("a", tools=[{"name": "form_squad"}]), "agent.tools[0].name", "ours"),
    (agent("a", mcp_servers=["x"]), "agent.mcp_servers[0]", "no MCP server"),
    (
        agent("a", tools=[{"name": "refund"}], require_approval=["refnd"]),
        "agent.require_approval[0]",
        "did you mean 'refund'",
    ),
    (agent("a", attachments=["x"]), "agent.attachments[0]", "no attachment"),
    (agent("a", input="1 +"), "input", "Syntax error"),
    (agent("a", input="text"), "input", "sees input, data, task"),
    (agent("a", output="size(text)"), "output", "must give a string"),
    (agent("a", input=DOUBLING), "input", "16 loops and calls"),
    (agent("writer", output="outputs.writter.text"), "output", "did you mean 'writer'"),
    (agent("a", limits={"max_model_calls": 0}), "limits.max_model_calls", "1 or more"),
    (agent("a", limits={"timeout": {}}), "limits.timeout", "above 0"),
    (
        agent("a", limits={"max_cost_usd": 1}, model="test/unpriced"),
        "agent.model",
        "no known price",
    ),
    (sequential(), "sequential.steps", "1 or more"),
    (parallel("a", "A"), "parallel.branches[1].name", "taken by branches[0]"),
    (parallel("a", min_successes=2), "parallel.min_successes", "from 1 to 1"),
    (loop("a", 0), "loop.max_iterations", "from 1"),
    (pattern("loop", max_iterations=1), "loop.body", "required"),
    (debate("a", max_rounds=1), "debate.debaters", "2 or more"),
    (debate("a", "b", judge="a", max_rounds=1), "debate.judge.name", "taken"),
    (voting("a", choices=["x"]), "voting.voters", "not 1"),
    (voting("a", "b"), "voting.choices", "vote_extractor"),
    (voting("a", "b", choices=["Yes", "yes."]), "voting.choices[1]", "earlier"),
    (voting("a", "b", choices=["x"], confidence=1), "voting.confidence", "below 1"),
    (mixture("a", "b", layers=0), "mixture.layers", "from 1"),
    (dag("ab", "a>b", "b>a"), "dag.edges", "a -> b -> a"),
    (dag("a", "a>a"), "dag.edges", "a -> a"),
    (dag("ab", "a>b", "a>b"), "dag.edges[1]", "earlier edge"),
    (dag("a", "a>z"), "dag.edges[0].target", "no node"),
    (dag("ab", edge("a", "b", condition="text")), "dag.edges[0].condition", "must give a bool"),
    (batch("a"), "batch.items", "nothing to run on"),
    (batch("a", items="[1]", max_concurrency=0), "batch.max_concurrency", "from 1"),
    (team("a", team("b", name="inner")), "orchestrator.members[1].orchestrator", "another"),
    (team("a", allow_shared_write=True), "orchestrator.allow_shared_write", "shared_memory"),
]

BAD_SPECS = [
    (agent("a"), {"inputs": ["x"]}, "inputs"),
    (agent("a"), {"labels": {"": "x"}}, "labels"),
    (agent("a"), {"board": "\0"}, "board"),
    (agent("a"), {"limits": {"max_cost_usd": -1}}, "limits.max_cost_usd"),
    (agent("a"), {"attachments": [PNG]}, "attachments[0]"),
    (agent("a", attachments=["*"]), {"attachments": [PNG, PNG]}, "attachments[1].name"),
    (agent("a"), {"history": [{"text": "x"}]}, "history[0].role"),
    (agent("a"), {"history": [{"role": "ROLE_TOOL"}]}, "history[0].tool_call_id"),
    (agent("a"), {"history": [{"role": "ROLE_ASSISTANT", "tool_calls": [{"id": "1"}]}]}, "history"),
    (sequential("a"), {"history": [{"role": "ROLE_USER"}]}, "history"),
    (team(sequential("a")), {"history": [{"role": "ROLE_USER"}]}, "history"),
]


def test_each_fault_is_named_by_its_field_before_any_model_call(senate, model):
    for flow, field, words in BAD_FLOWS:
        refusal = senate.fails(flow, request_id="id")
        assert refusal.code == grpc.StatusCode.INVALID_ARGUMENT, flow
        assert list(refusal.faults) == [f"spec.node.{field}".rstrip(".")], refusal
        assert words in refusal.message
    for flow, spec, field in BAD_SPECS:
        assert list(senate.fails(flow, **spec).faults) == [f"spec.{field}"]
    assert (model.requests, senate.list().runs) == ([], [])


def test_a_remote_reference_is_refused_and_never_fetched(senate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = f'{{"$ref": "http://127.0.0.1:{listener.getsockname()[1]}/schema"}}'
        assert "Retrieval is disabled" in senate.fails(agent("a", output_schema=schema)).message
        assert select.select([listener], [], [], 0)[0] == []


def test_500_faults_fit_in_the_trailers(senate):
    refusal = senate.fails(parallel(*(agent(f"{'語' * 50}/{n}") for n in range(500))))
    assert refusal.code == grpc.StatusCode.INVALID_ARGUMENT
    assert refusal.faults["spec"] == f"and {501 - len(refusal.faults)} more faults"


@pytest.mark.parametrize(("depth", "words"), [(33, "32 deep"), (200, "32 deep")])
def test_depth_is_limited(senate, depth, words):
    def nested(levels):
        request = pb.ExecuteRequest()
        node = request.spec.node
        for _ in range(levels - 1):
            node = node.sequential.steps.add()
        node.agent.SetInParent()
        return request

    assert senate.runs.Execute(nested(32)).run.output.text == "ok"
    refusal = refused(senate.runs.Execute, nested(depth))
    assert refusal.code == grpc.StatusCode.INVALID_ARGUMENT
    assert words in "".join(refusal.faults.values())


def test_the_number_of_nodes_is_limited_also_through_use(serve):
    def twice(name):
        return {"parallel": {"branches": [{"use": name}, {"use": name}]}}

    flows = {"f0": {"agent": {}}} | {f"f{n}": twice(f"f{n - 1}") for n in range(1, 25)}
    assert "10,000 nodes" in "".join(serve(flows=flows).fails(None, flow="f24").faults.values())


def test_unnamed_nodes_are_named_after_their_use_or_kind(serve):
    senate = serve(agents=[{"name": "helper"}])
    bare = pb.Node(agent={})
    run = senate.execute(sequential(bare, bare, agent("agent-2"), pb.Node(use="helper")))
    paths = [event.path for event in only(senate.events(run.id), "node_started")]
    names = ["agent-1", "agent-2-2", "agent-2", "helper"]
    assert paths == ["sequential", *(f"sequential/{name}" for name in names)]


def test_without_a_default_model_a_run_must_name_one(serve):
    senate = serve(provider=None)
    assert "no model is named" in senate.fails(agent("a")).message
    assert senate.text(agent("a"), model="test/m") == "ok"


def test_a_plan_draws_the_flow_and_counts_its_calls(senate, model):
    def plan(flow, **spec):
        return senate.runs.PlanRun(pb.PlanRunRequest(spec=pb.RunSpec(node=flow, **spec)))

    graph = dag(['a"]', loop("b", 3)], edge('a"]', "loop", condition='text == "<i>"'))
    assert plan(graph).mermaid.splitlines()[:3] == [
        "flowchart TD",
        '  subgraph n ["dag: dag"]',
        '    n_0["a#34;#93;: test/m"]',
    ]
    assert '    n_0 -->|"text #61;#61; #34;#60;i#62;#34;"| n_1' in plan(graph).mermaid
    assert plan(batch(debate(graph, "c", max_rounds=2)), inputs=["1", "2"]).max_model_calls == 22
    assert not plan(team("a", "b")).HasField("max_model_calls")
    assert refused(plan, loop("a", 0)).code == grpc.StatusCode.INVALID_ARGUMENT
    assert model.requests == []


def test_a_diagram_that_would_not_fit_in_a_reply_says_so(senate):
    names = [f"n{at}" for at in range(250)]
    edges = (edge(*pair, condition=f"text == '{'<' * 60}'") for pair in combinations(names, 2))
    plan = senate.runs.PlanRun(pb.PlanRunRequest(spec=pb.RunSpec(node=dag(names, *edges))))
    assert (plan.max_model_calls, "too large to draw" in plan.mermaid) == (250, True)
