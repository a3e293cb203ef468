import json

import grpc

from senate import v1 as pb
from tests.support.flows import agent, by_name, parallel, sequential, who
from tests.support.model import Reply, call, heard, http_error
from tests.support.server import eventually, kind, only, refused, until

AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
REFUND = pb.Tool(name="refund", parameters_schema=json.dumps(AMOUNT))
PING = pb.Tool(name="ping")
WRONG_STATE = grpc.StatusCode.FAILED_PRECONDITION


def test_calls_wait_at_once_and_results_return_in_call_order(wired, model):
    calls = [("refund", {"amount": 2**53 + 1, "note": "é"}), ("ping", "")]
    model.script = by_name(a=[Reply(tool_calls=calls, finish_reason="stop"), heard])
    run_id = wired.start(agent("a", tools=[REFUND, PING]))
    first, second = sorted(wired.waiting(run_id, 2), key=lambda each: each.tool, reverse=True)
    assert json.loads(first.arguments_json) == calls[0][1]
    assert (second.arguments_json, second.phase) == ("{}", pb.CALL_PHASE_EXECUTION)
    assert [run.id for run in wired.list(state=pb.RUN_STATE_WAITING).runs] == [run_id]
    assert not wired.list(state=pb.RUN_STATE_RUNNING).runs
    wired.answer(run_id, second, result={"text": "pong"})
    wired.answer(run_id, first, result={"text": "refunded"})
    run = wired.finish(run_id)
    assert (run.output.text, run.usage.tool_calls) == ("refunded|pong", 2)
    roles = [pb.ROLE_USER, pb.ROLE_ASSISTANT, pb.ROLE_TOOL, pb.ROLE_TOOL, pb.ROLE_ASSISTANT]
    assert [message.role for message in run.output.messages] == roles

    model.script = heard
    later = agent("a", tools=[REFUND, PING])
    assert wired.text(later, request_id="next", history=run.output.messages) == "refunded|pong"


def test_a_wrong_call_does_not_run_and_the_model_is_told_why(wired, model):
    calls = [("refund", {"amount": "all"}), ("refund", '{"amount": '), ("refnd", {})]
    model.script = by_name(a=[Reply(tool_calls=calls), heard])
    events = [e for r in wired.stream(agent("a", tools=[REFUND])) for e in r.events]
    wrong_type, broken, unknown = events[-1].run_finished.run.output.text.split("|")
    assert 'at /amount: "all" is not of type "integer"' in wrong_type
    assert "not valid JSON" in broken
    assert "The tools are: refund" in unknown
    assert not only(events, "call_waiting")


def test_the_approver_the_caller_and_the_events_see_mended_arguments(wired, model):
    model.script = by_name(a=[call("refund", amount="25"), heard])
    run_id = wired.start(agent("a", tools=[REFUND], require_approval=["refund"]))
    for answer in ({"approval": {"allow": True}}, {"result": {"text": "sent"}}):
        (waiting,) = wired.waiting(run_id)
        assert waiting.arguments_json == '{"amount":25}'
        wired.answer(run_id, waiting, **answer)
    (started,) = only(wired.events(run_id), "tool_call_started")
    assert started.tool_call_started.arguments_json == '{"amount":25}'
    assert wired.finish(run_id).output.text == "sent"


def test_two_approvals_answered_in_reverse_and_twice_each_get_their_own(wired, model):
    model.script = lambda r: call("refund", amount=ord(who(r))) if r.turn == 1 else heard(r)
    guarded = {"tools": [REFUND], "require_approval": ["refund"]}
    run_id = wired.start(parallel(agent("a", **guarded), sequential(agent("b", **guarded))))
    a, b = sorted(wired.waiting(run_id, 2), key=lambda each: each.path)
    assert (a.phase, b.path) == (pb.CALL_PHASE_APPROVAL, "parallel/sequential/b")
    assert refused(wired.answer, run_id, a, result={"text": "early"}).code == WRONG_STATE
    for _ in range(2):
        wired.answer(run_id, b, approval={"allow": False, "reason": "too much"})
    assert refused(wired.answer, run_id, b, approval={"allow": True}).code == WRONG_STATE
    wired.answer(run_id, a, approval={"allow": True})
    (again,) = wired.waiting(run_id)
    assert (again.call_id, again.phase) == (a.call_id, pb.CALL_PHASE_EXECUTION)
    wired.answer(run_id, a, result={"text": "sent"})
    text = wired.finish(run_id).output.text
    assert text == "## a\nsent\n\n## sequential\nThe call was denied and did not run: too much"
    wired.answer(run_id, a, result={"text": "sent"})
    assert len(only(wired.events(run_id), "tool_call_finished")) == 2


def test_a_call_that_repeats_for_ever_ends_with_a_named_reason(wired, model):
    model.script = lambda _: call("missing")
    failure = wired.fails(agent("a", max_turns=3, tools=[PING]), request_id="r")
    assert (failure.reason, len(model.requests)) == ("MAX_TURNS", 3)


def test_structured_output_works_together_with_tools(wired, model):
    model.script = by_name(a=[call("ping"), '{"amount": 3}'])
    run_id = wired.start(agent("a", tools=[PING], output_schema=json.dumps(AMOUNT)))
    wired.answer(run_id, *wired.waiting(run_id), result={"text": "pong"})
    assert json.loads(wired.finish(run_id).output.data_json) == {"amount": 3}


def test_an_oversized_result_reaches_the_model_as_an_error(senate, model):
    model.script = by_name(a=[call("ping"), heard])
    run_id = senate.start(agent("a", tools=[PING]))
    senate.answer(run_id, *senate.waiting(run_id), result={"text": "x" * (5 << 20)})
    assert "5,242,880 bytes and the limit is 1,048,576" in senate.finish(run_id).output.text


def test_other_branches_go_on_while_a_call_waits(senate, model):
    model.script = by_name(a=[call("ping"), heard])
    run_id = senate.start(parallel(agent("a", tools=[PING]), sequential("b", "c")))
    eventually(lambda: senate.get(run_id).usage.model_calls == 3)
    assert senate.get(run_id).state == pb.RUN_STATE_WAITING


def test_an_unanswered_call_fails_the_run_and_a_resume_asks_again(serve, model):
    senate = serve(server={"answer_timeout_seconds": 1})
    model.script = by_name(a=[call("ping"), heard])
    flow = parallel(agent("a", tools=[PING]), "b", min_successes=1)
    failure = senate.fails(flow, request_id="r")
    assert (failure.code, failure.reason) == (grpc.StatusCode.DEADLINE_EXCEEDED, "CALL_UNANSWERED")
    (asked,) = (event.call_waiting for event in only(senate.events(failure.run_id), "call_waiting"))
    assert refused(senate.answer, failure.run_id, asked, result={}).code == WRONG_STATE
    senate.runs.ResumeRun(pb.ResumeRunRequest(run_id=failure.run_id))
    assert senate.waiting(failure.run_id) == [asked]
    senate.answer(failure.run_id, asked, result={"text": "late"})
    assert senate.finish(failure.run_id).output.text.startswith("## a\nlate")


def test_a_call_whose_branch_has_failed_waits_no_more(senate, model):
    async def fail_later(_):
        await until(lambda: waiting)
        return http_error(400)

    waiting = []
    model.script = by_name(a=call("ping"), bad=fail_later, keeper=call("ping"))
    doomed = parallel(agent("a", tools=[PING]), "bad", name="doomed")
    run_id = senate.start(parallel(doomed, agent("keeper", tools=[PING]), min_successes=1))
    waiting += senate.waiting(run_id, 2)
    next(
        e for e in senate.watch(run_id) if (kind(e), e.path) == ("node_finished", "parallel/doomed")
    )
    assert [each.path for each in senate.get(run_id).waiting_calls] == ["parallel/keeper"]


def test_execute_without_a_request_id_refuses_a_flow_that_can_wait(senate):
    assert list(senate.fails(agent("a", tools=[PING])).faults) == ["request_id"]
