"""The scenarios of README.md, with the Python client."""

import json
import signal
import threading
import uuid
from itertools import islice

import grpc
import pytest

from senate import v1 as pb
from senate.client import (
    BadRequestError,
    ClientError,
    ConflictError,
    RunFailedError,
    connect,
    current_call,
    flows,
)
from senate.client.flows import agent
from tests.support.server import eventually

ECHO, HANG = agent("echo", "echo"), agent("hang", "hang")


@pytest.fixture
def client(world):
    with connect(world.environment["SENATE_ADDRESS"]) as client:
        yield client


@pytest.fixture
def board():
    return str(uuid.uuid4())


def say(text, name=None):
    return agent(name or text, f"say {text}")


def deltas(events):
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    return "".join(event.text_delta.text for event in events)


@pytest.mark.parametrize(
    ("flow", "text"),
    [
        (ECHO, "in"),
        (flows.sequential(say("a"), ECHO), "a"),
        (flows.parallel(say("a"), ECHO), "## a\na\n\n## echo\nin"),
        (flows.loop(ECHO, max_iterations=2, output="text + '!'"), "in!"),
        (flows.debate(say("a"), say("b"), judge=say("verdict"), max_rounds=1), "verdict"),
        (flows.voting(say("no"), say("yes"), say("yes", "c"), choices=["yes", "no"]), "yes"),
        (flows.mixture(say("a"), say("b"), synthesizer=say("both")), "both"),
        (flows.dag(say("a"), ECHO, edges=[flows.edge("a", "echo", transform="text + '?'")]), "a?"),
        (flows.sequential(flows.batch(ECHO, items="['x', 'y']")), "x\n\ny"),
        (flows.orchestrator(say("a"), say("b"), lead=agent("lead", "delegate b")), "b"),
    ],
    ids=lambda value: value.WhichOneof("kind") if isinstance(value, pb.Node) else "",
)
def test_each_pattern(client, flow, text):
    assert client.execute(flow, "in").output.text == text


def test_a_result_and_min_successes(client):
    tuned = {"service_tier": "flex", "extra_json": {"top_p": 0.9}}
    clip = agent("clip", "clip", allow_truncation=True, **tuned)
    assert clip.agent.extra_json == '{"top_p": 0.9}'
    output = client.execute(flows.dag(clip, say("aside"), result="clip"), "[1]").output
    assert (output.data_json, output.truncated) == ("[1]", True)
    with pytest.raises(RunFailedError) as caught:
        client.execute(flows.batch(ECHO, min_successes=2), inputs=["a", "fail"])
    assert caught.value.reason == pb.ERROR_REASON_TOO_FEW_SUCCESSES


def test_streamed_text(client):
    stream = client.stream(agent("a", "drip"), "one drop at a time")
    events = list(stream)
    assert deltas(events) == stream.result().output.text == "one drop at a time"
    assert list(client.watch(stream.run_id, after_sequence=2)) == events[2:]
    assert client.watch(stream.run_id, after_sequence=len(events)).result() == stream.run


def refund(order: str, cents: int = 0) -> object:
    """Refund an order."""
    if order == "lost":
        raise LookupError("no such order")
    return "x" * cents if order == "huge" else {"order": order, "by": current_call().path}


def broken(_):
    raise RuntimeError


@pytest.mark.parametrize(
    ("arguments", "approve", "said"),
    [
        ({"order": "7"}, lambda _: True, '{"order": "7", "by": "clerk"}'),
        ({"order": "7"}, lambda _: pb.Approval(reason="too dear"), "did not run: too dear"),
        ({"order": "7"}, lambda _: "no", "denied"),
        ({"order": "7"}, broken, "denied"),
        ({"order": "lost"}, lambda _: True, "LookupError: no such order"),
        ({"order": "huge", "cents": 17 << 20}, lambda _: True, "its result was refused"),
        ({"order": [7]}, lambda _: True, "its arguments are wrong"),
    ],
)
def test_a_tool_with_approval(client, arguments, approve, said):
    clerk = agent("clerk", "call refund", tools=[refund], require_approval=["refund"])
    assert clerk.agent.tools[0].description == "Refund an order."
    run = client.execute(clerk, json.dumps(arguments), tools=[refund], approve=approve)
    assert said in run.output.text


def test_tools_run_at_once(client):
    both = threading.Barrier(2, timeout=60)
    callers = (agent(name, "call meet", tools=[flows.tool("meet")]) for name in "ab")
    text = client.execute(flows.parallel(*callers), "{}", tools={"meet": both.wait}).output.text
    assert {"tool said: 0", "tool said: 1"} <= set(text.splitlines())


def test_attaching_answers_only_what_still_waits_and_approves_nothing_by_default(client):
    clerk = agent("clerk", "call refund", tools=[refund], require_approval=["*"])
    run_id = client.start(clerk, '{"order": "7"}').id
    for event in client.watch(run_id, tools=[refund]):
        if event.HasField("call_waiting"):
            break
    assert list(client.get(run_id).waiting_calls) == [event.call_waiting]
    client.answer(run_id, event.call_waiting.call_id, pb.Approval(allow=True))
    asked = []

    def note(order):
        asked.append(order)

    for _ in range(2):
        client.watch(run_id, tools={"refund": note}, approve=asked.append).result()
    assert asked == ["7"]


def test_arguments_arrive_exactly(client):
    got, sent = {}, {"text": "naïve 日本語 🎉", "number": 9007199254740993}
    keeper = agent("a", "call keep", tools=[flows.tool("keep", parameters={"type": "object"})])
    client.execute(keeper, json.dumps(sent, ensure_ascii=False), tools={"keep": got.update})
    assert got == sent


def test_cut_connections(world, client, board):
    def cut_text(name):
        return f"{'a' * 640}CUT:{name};{'z' * 640}"

    with connect(world.environment["SENATE_CUT_ADDRESS"]) as cut:
        assert deltas(list(cut.stream(say("ok"), "CUT:python-start;"))) == "ok"
        flow = agent("a", "cut")
        assert deltas(list(cut.stream(flow, "python-stream"))) == cut_text("python-stream")
        assert cut.execute(flow, "python-execute").output.text == cut_text("python-execute")

        values = ["before", "CUT:python-board;", "after"]
        with cut.session() as watcher, client.session() as writer:
            watch = watcher.watch(board)
            for value in [*values, "last"]:
                writer.put(board, "key", value)
            assert [entry.value for entry in islice(watch, 4)] == [*values, "last"]
    world.check_cuts("python")


def test_leaving_a_stream_cancels_its_run(client):
    stream = client.stream(HANG)
    for _ in stream:
        break
    assert client.get(stream.run_id).state == pb.RUN_STATE_CANCELLED
    assert client.resume(stream.run_id).attempt == 2
    assert client.cancel(stream.run_id).state == pb.RUN_STATE_CANCELLED


def test_another_thread_can_close_a_stream(client):
    stream = client.stream(HANG)
    reader = threading.Thread(target=list, args=[stream])
    reader.start()
    eventually(lambda: stream.run_id)
    stream.close()
    reader.join()
    assert client.get(stream.run_id).state == pb.RUN_STATE_CANCELLED


def test_ctrl_c_cancels_the_run(client):
    labels, main = {"test": str(uuid.uuid4())}, threading.get_ident()
    waiter = agent("a", "call wait", tools=[flows.tool("wait")], require_approval=["*"])

    def interrupt(_):
        signal.pthread_kill(main, signal.SIGINT)
        return True

    with pytest.raises(KeyboardInterrupt):
        client.execute(waiter, "{}", labels=labels, approve=interrupt)
    assert [run.state for run in client.list_runs(labels=labels)] == [pb.RUN_STATE_CANCELLED]


def test_a_batch_over_4_mib(client):
    inputs = [*map(str, range(50)), "fail", "last"]
    flow = flows.batch(flows.sequential(ECHO, agent("big", "big")), max_concurrency=8)
    run = client.execute(flow, inputs=inputs)
    items = list(client.batch_items(run.id))
    assert sum(item.ByteSize() for item in items) > 4 << 20
    assert [item.output.text.rstrip(".") or "fail" for item in items] == inputs
    assert [item.index for item in client.batch_items(run.id, failed_only=True)] == [50]


def test_a_session(client, board):
    with client.session() as session:
        first = session.put(board, "a", "1", expected_revision=0)
        watch = session.watch(board)
        assert session.get(board, "a") == first
        with pytest.raises(ConflictError) as caught:
            session.put(board, "a", "2", expected_revision=0)
        assert caught.value.code == grpc.StatusCode.ABORTED
        second = session.put(board, "b", "2")
        assert list(session.list(board)) == [first, second]
        assert session.delete(board, "a") == 3
        assert session.get(board, "a") is None
        changes = [(entry.key, entry.deleted) for entry in islice(watch, 3)]
        assert changes == [("a", False), ("b", False), ("a", True)]
        with pytest.raises(BadRequestError):
            session.watch("")
    assert list(watch) == []
    with pytest.raises(ClientError, match="the session is closed"):
        session.get(board, "a")


def test_a_slow_watch_is_bounded_and_loses_nothing(client, board):
    with client.session() as session:
        watch = session.watch(board)
        revisions = [session.put(board, "key", "x" * 1_000_000).revision for _ in range(20)]
        assert len(watch._entries) < 10
        assert [entry.revision for entry in islice(watch, 20)] == revisions


def test_errors_are_typed(client):
    with pytest.raises(BadRequestError) as bad:
        client.execute(flows.sequential(agent("a", temperature=3)))
    assert [fault.field for fault in bad.value.faults] == [
        "spec.node.sequential.steps[0].agent.temperature"
    ]
    assert bad.value.code == grpc.StatusCode.INVALID_ARGUMENT

    flow = flows.sequential(ECHO, agent("b", "fail"), name="all")
    for attempt in (client.execute, lambda flow, text: list(client.stream(flow, text))):
        with pytest.raises(RunFailedError, match="scripted failure") as failed:
            attempt(flow, "x")
        error = failed.value
        assert (error.code, error.path) == (grpc.StatusCode.ABORTED, "all/b")
        assert error.reason == pb.ERROR_REASON_PROVIDER_REJECTED
        assert client.get(error.run_id).attempt == 1

    with pytest.raises(RunFailedError) as spent:
        client.execute(flow, "x", limits=flows.limits(max_model_calls=1))
    assert spent.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_tls_and_keys(world):
    address, ca, key = (
        world.environment[f"SENATE_TLS_{each}"] for each in ("ADDRESS", "CA", "KEY")
    )
    with connect(address, ca=ca, api_key=key) as client, client.session() as session:
        assert client.stream(say("ok"), "x").result().output.text == "ok"
        assert session.get("board", "absent") is None
        assert client.run_stub.ListRuns(pb.ListRunsRequest()).runs
    with connect(address, ca=ca, api_key="wrong") as client, client.session() as session:
        for attempt in (lambda: client.execute(ECHO), lambda: session.put("b", "k", "v")):
            with pytest.raises(ClientError) as refused:
                attempt()
            assert refused.value.reason == pb.ERROR_REASON_UNAUTHENTICATED
