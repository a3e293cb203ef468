"""What a server leaves behind when it is killed or stopped, and what the next one does with it."""

import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from senate import app
from senate import v1 as pb
from senate.config import parse_config
from tests.support import mcp_server
from tests.support.flows import agent, by_name, echo, loop, parallel, sequential, who
from tests.support.model import Reply, call, hang, heard
from tests.support.server import Caller, eventually, flatten, kind, only, refused, settings, until


def test_a_killed_run_goes_on_in_the_same_attempt_and_owns_up_to_the_lost_call(
    serve_process, model
):
    model.script = by_name(b=Reply("never ends " * 999, chunk_delay=0.05))
    server = serve_process()
    stream = server.caller.stream(sequential("a", "b"), request_id="r")
    run_id, seen = next(server.caller.stream(sequential("a", "b"), request_id="r")).run_id, []
    for event in flatten(stream):
        seen.append(event)
        if kind(event) == "text_delta" and event.path == "sequential/b":
            break
    model.reset(echo)
    senate = server.crash_and_restart()
    rest = list(senate.watch(run_id, seen[-1].sequence))
    assert seen + rest == senate.events(run_id)
    assert [event.sequence for event in seen + rest] == list(range(1, len(seen + rest) + 1))
    (retried,) = only(rest, "model_call_retried")
    assert retried.path == "sequential/b"
    run = rest[-1].run_finished.run
    assert (run.attempt, run.output.text, list(map(who, model.requests))) == (1, "b(a(x))", ["b"])
    assert (run.usage.model_calls, run.usage.estimated) == (3, True)


def test_a_limit_holds_across_a_crash(serve_process, model):
    model.script = hang
    server = serve_process()
    run_id = server.caller.start(parallel("a", "b"), limits={"max_model_calls": 3})
    eventually(lambda: len(model.requests) == 2)
    model.script = echo
    run = server.crash_and_restart().finish(run_id)
    assert (run.error.reason, len(model.requests)) == (pb.ERROR_REASON_MODEL_CALL_LIMIT, 3)


def test_no_tool_runs_twice_and_an_approval_still_waits(serve_process, model, tmp_path):
    notes = tmp_path / "notes"
    calls = [("note", {"text": "done"}), ("note", {"text": "cut", "hang": True}), ("ask", {})]
    model.script = by_name(a=[Reply(tool_calls=calls), heard])
    server = serve_process(mcp={"m": mcp_server.stdio_settings(env={"NOTES": str(notes)})})
    flow = agent("a", mcp_servers=["m"], tools=[{"name": "ask"}], require_approval=["ask"])
    run_id = server.caller.start(flow)
    (approval,) = server.caller.waiting(run_id)
    next(event for event in server.caller.watch(run_id) if kind(event) == "tool_call_finished")
    eventually(lambda: "cut" in notes.read_text())
    senate = server.crash_and_restart()
    assert senate.waiting(run_id) == [approval]
    senate.answer(run_id, approval, approval={"allow": True})
    senate.answer(run_id, *senate.waiting(run_id), result={"text": "yes"})
    done, cut, asked = senate.finish(run_id).output.text.split("|")
    assert (done, "outcome is unknown" in cut, asked) == ("noted done", True, "yes")
    assert sorted(notes.read_text().split()) == ["cut", "done"]
    assert len(only(senate.events(run_id), "call_waiting")) == 2


def test_a_run_that_belonged_to_a_call_is_cancelled_after_a_crash(serve_process, model):
    model.script = hang
    server = serve_process()
    stream = server.caller.stream(sequential("a"), limits={"max_model_calls": 9})
    run_id = next(stream).run_id
    eventually(lambda: model.requests)
    events = server.crash_and_restart().events(run_id)
    assert events[-1].run_finished.run.state == pb.RUN_STATE_CANCELLED
    ends = [(e.path, e.node_finished.usage.model_calls) for e in only(events, "node_finished")]
    assert (ends, len(model.requests)) == ([("sequential/a", 1), ("sequential", 1)], 1)


def test_sigterm_lets_short_runs_finish_and_leaves_long_ones_for_the_restart(serve_process, model):
    stopping = []

    async def short(_):
        await until(lambda: stopping)
        return "short"

    model.script = by_name(short=short, long=hang, bound=hang)
    server = serve_process(server={"drain_seconds": 2})
    senate = server.caller
    check = health_pb2_grpc.HealthStub(senate.channel).Check
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(senate.text, agent("short"))
        left = pool.submit(senate.fails, sequential("a", "long"), request_id="r")
        bound = pool.submit(senate.fails, agent("bound"))
        eventually(lambda: model.in_flight == 3 and len(model.requests) == 4)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: check(health_pb2.HealthCheckRequest()).status == 2)
        assert senate.fails(agent("new")).reason == "SHUTTING_DOWN"
        stopping.append(True)
        assert finished.result() == "short"
        assert left.result().code == grpc.StatusCode.UNAVAILABLE
        assert bound.result().code == grpc.StatusCode.ABORTED
    assert server.process.wait(30) == 0
    assert "Traceback" not in server.log.read_text()
    model.reset(echo)
    run = server.start().execute(sequential("a", "long"), request_id="r")
    assert (run.attempt, run.output.text, len(model.requests)) == (1, "long(a(x))", 1)


def test_a_commands_run_is_executed_by_one_process_at_a_time(senate, model, store):
    config = parse_config(settings(model, store))
    model.script = by_name(b=hang)
    with app.embedded(config) as address:
        run_id = Caller(address).start(sequential("a", "b"), request_id="r")
        eventually(lambda: len(model.requests) == 2)
        assert senate.start(sequential("a", "b"), request_id="r") == run_id
        assert refused(senate.resume, run_id).code == grpc.StatusCode.FAILED_PRECONDITION
    tighter = refused(senate.resume, run_id, limits={"max_model_calls": 2})
    assert ("cancel it first" in tighter.message, len(model.requests)) == (True, 2)
    model.reset(echo)
    assert senate.text(sequential("a", "b"), request_id="r") == "b(a(x))"
    assert len(model.requests) == 1


def test_answers_and_cancels_reach_a_run_in_another_process(senate, model, store):
    model.script = by_name(a=[call("ask"), hang])
    run_id = senate.start(agent("a", tools=[{"name": "ask"}]))
    with app.embedded(parse_config(settings(model, store))) as address:
        other = Caller(address)
        other.answer(run_id, *other.waiting(run_id), result={})
        eventually(lambda: len(model.requests) == 2)
        assert other.cancel(run_id).state == pb.RUN_STATE_CANCELLED


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
@pytest.mark.sqlite_only
def test_a_full_disk_fails_loudly_stops_the_spending_and_loses_nothing(serve_process, model):
    model.script = lambda request: f"{len(model.requests)} " + "x" * 100_000
    server = serve_process()
    senate, process = server.caller, psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
    failure = senate.fails(loop("a", 40), request_id="r")
    assert (failure.code, failure.reason) == (grpc.StatusCode.INTERNAL, "STORE_FAILED")
    assert senate.fails(agent("b"), "x" * 1_000_000).reason == "STORE_FAILED"
    assert len(model.requests) < 20
    assert "the store failed" in server.log.read_text()
    process.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    (run,) = senate.list().runs
    eventually(lambda: senate.get(run.id).state == pb.RUN_STATE_SUCCEEDED)
    events = server.crash_and_restart().events(run.id)
    assert len(only(events, "model_call_finished")) == len(model.requests) == 40


def test_a_timeout_that_passed_during_a_stop_ends_the_nodes_below_it(serve_process, model):
    model.script = by_name(a=hang, b=hang)
    slow = parallel("a", "b", name="slow", limits={"timeout": {"seconds": 2}})
    server = serve_process()
    run_id = server.caller.start(parallel(slow, "c", min_successes=1))
    eventually(lambda: len(model.requests) == 3)
    server.stop(signal.SIGTERM)
    time.sleep(2)
    events = server.start().events(run_id)
    assert events[-1].run_finished.run.state == pb.RUN_STATE_SUCCEEDED
    ended = [event.path for event in only(events, "node_finished")]
    assert sorted(ended) == sorted(event.path for event in only(events, "node_started"))
    assert ended[-2:] == ["parallel/slow", "parallel"]
