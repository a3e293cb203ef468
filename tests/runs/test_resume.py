import grpc

from senate import v1 as pb
from tests.support.flows import (
    agent,
    batch,
    by_name,
    debate,
    echo,
    loop,
    parallel,
    sequential,
    voting,
    who,
)
from tests.support.model import Reply, forever, hang, http_error
from tests.support.server import Caller, eventually, flatten, kind, only, refused


def fail_on(*texts):
    return lambda request: http_error(400) if request.text in texts else echo(request)


def test_a_resume_pays_only_for_what_is_unfinished(senate, model):
    model.script = by_name(b=http_error(400))
    run_id = senate.fails(sequential("a", "b", agent("c", input="outputs.a.text + input"))).run_id
    model.reset(echo)
    run = senate.resume(run_id)
    assert (run.attempt, run.output.text) == (2, "c(a(x)b(a(x)))")
    assert (list(map(who, model.requests)), run.usage.model_calls) == (["b", "c"], 4)
    assert not run.HasField("error")
    events = senate.events(run_id)
    marks = [kind(event) for event in events if kind(event).startswith("run_")]
    assert marks == ["run_started", "run_finished", "run_resumed", "run_finished"]
    assert sum(event.path == "sequential/a" for event in only(events, "node_finished")) == 1
    assert refused(senate.resume, run_id).code == grpc.StatusCode.FAILED_PRECONDITION


def test_a_failure_that_a_parent_absorbed_stands(senate, model):
    model.script = by_name(b=http_error(400), judge=lambda _: forever())
    run_id = senate.start(debate("a", "b", max_rounds=2, min_successes=1))
    case = eventually(lambda: [r.text for r in model.requests if who(r) == "judge"])
    assert refused(senate.resume, run_id).code == grpc.StatusCode.FAILED_PRECONDITION
    senate.cancel(run_id)
    model.reset(echo)
    assert senate.resume(run_id).state == pb.RUN_STATE_SUCCEEDED
    assert [request.text for request in model.requests] == case


def test_failures_that_were_too_many_to_absorb_are_retried(senate, model):
    model.script = by_name(b=http_error(400), c=http_error(400))
    run_id = senate.fails(parallel("a", "b", "c", min_successes=2)).run_id
    model.reset(echo)
    assert senate.resume(run_id).output.text.count("## ") == 3
    assert sorted(map(who, model.requests)) == ["b", "c"]


def test_failed_items_are_retried_on_request_and_only_those(senate, model):
    model.script = fail_on("2", "3")
    run_id = senate.execute(batch("a"), inputs="1234").id
    assert "retry_failed_items" in refused(senate.resume, run_id).message
    model.reset(fail_on("3"))
    result = senate.resume(run_id, retry_failed_items=True).output.batch
    assert sorted(request.text for request in model.requests) == ["2", "3"]
    assert (result.succeeded, result.failed) == (3, 1)
    assert [item.output.text for item in senate.items(run_id)] == ["a(1)", "a(2)", "", "a(4)"]


def test_what_came_after_a_retried_batch_runs_again_and_nothing_else_does(senate, model):
    model.script = fail_on("2")
    chain = sequential(batch("a"), "reduce", parallel(agent("fixed", input="task"), "last"))
    run_id = senate.execute(parallel(chain, "aside"), inputs="12").id
    model.reset(echo)
    text = senate.resume(run_id, retry_failed_items=True).output.text
    assert "last(reduce(a(1)\n\na(2)))" in text
    assert list(map(who, model.requests)) == ["a", "reduce", "last"]
    assert senate.get(run_id).usage.model_calls == 9


def test_repeating_a_resume_request_begins_no_further_attempt(senate, model):
    model.script = lambda _: http_error(400)
    run_id = senate.fails(agent("a")).run_id
    attempts = [senate.resume(run_id, request_id=name).attempt for name in ("p", "p", "q", "p")]
    assert attempts == [2, 2, 3, 3]


def test_a_vote_that_nobody_cast_is_held_again(senate, model):
    model.script = by_name(a="maybe", b=http_error(400))
    failure = senate.fails(sequential("x", voting("a", "b", choices=["yes"], min_successes=1)))
    assert failure.reason == "NO_VOTES"
    model.reset(lambda _: "yes")
    assert senate.resume(failure.run_id).output.vote.tally == {"yes": 2}
    assert len(model.requests) == 2


def test_a_timeout_holds_for_new_work_below_a_node_that_had_finished(senate, model):
    model.script = fail_on("2")
    reader = agent("b", input="outputs.batch.text")
    timed = sequential(reader, input="task", limits={"timeout": {"seconds": 1}})
    run_id = senate.execute(sequential(batch("a"), timed), inputs="12").id
    model.script = by_name(b=hang)
    assert senate.resume(run_id, retry_failed_items=True).error.reason == pb.ERROR_REASON_TIMEOUT


def test_a_later_batch_keeps_its_items_as_it_shrinks_and_grows(senate, model):
    later = batch("b", name="later", items="size(input) == 10 ? ['p'] : ['p', 'q', 'r']")
    model.script = fail_on("2", "3")
    run_id = senate.execute(sequential(batch("a"), later), inputs="123").id
    for failing, count in ((["3"], 1), ([], 3)):
        model.script = fail_on(*failing)
        assert len(senate.resume(run_id, retry_failed_items=True).output.batch.items) == count


def test_any_number_of_items_may_fail_and_be_replayed(senate, model, monkeypatch):
    monkeypatch.setattr("senate.engine.context.MAX_NODES_WITHOUT_A_CALL", 10)
    assert (
        senate.execute(batch(agent("a", input="data.no")), inputs="x" * 30).output.batch.failed
        == 30
    )
    model.script = lambda _: http_error(400)
    run_id = senate.fails(
        sequential(batch("a", min_successes=0, max_concurrency=2), "last"), inputs="x" * 30
    ).run_id
    model.script = echo
    assert senate.resume(run_id).state == pb.RUN_STATE_SUCCEEDED


def test_a_reader_that_lags_across_a_resume_reads_to_the_last_attempts_end(senate, model):
    model.script = by_name(a="x" * 300_000, last=http_error(400))
    options = [("grpc.http2.bdp_probe", 0)]
    slow = Caller(senate.address, grpc.insecure_channel(senate.address, options))
    stream = slow.stream(sequential(loop("a", 12), "last"), request_id="r")
    run_id = next(stream).run_id
    senate.finish(run_id)
    model.script = lambda _: Reply("late answer", chunk_delay=0.2)
    senate.runs.ResumeRun(pb.ResumeRunRequest(run_id=run_id))
    assert list(flatten(stream))[-1].run_finished.run.output.text == "late answer"


def test_a_batch_of_batches_that_all_failed_is_retried_at_every_depth(senate, model):
    inner = batch("a", name="inner", items="['1', '2']")
    model.script = fail_on("1", "2")
    failure = senate.fails(sequential("plan", batch(inner, items="['x', 'y']")))
    assert failure.reason == "TOO_FEW_SUCCESSES"
    model.reset(echo)
    assert senate.resume(failure.run_id).state == pb.RUN_STATE_SUCCEEDED
    assert sorted(request.text for request in model.requests) == ["1", "1", "2", "2"]


def test_an_item_is_retried_in_full_after_a_resume_that_left_it_alone(senate, model):
    vote = voting("a", "b", choices=["yes"])
    model.script = by_name(last=http_error(400))
    flow = sequential(batch(sequential(vote), min_successes=0), "last")
    run_id = senate.fails(flow, inputs="1").run_id
    senate.resume(run_id)
    model.reset(lambda _: "yes")
    senate.resume(run_id, retry_failed_items=True)
    assert sorted(map(who, model.requests)) == ["a", "b", "last"]
