import json

import grpc
import pytest

from senate import v1 as pb
from senate.flow.local_models import is_all_local
from tests.support.flows import agent, batch, by_name, echo, loop, parallel, sequential, team, who
from tests.support.model import http_error
from tests.support.server import refused, until


def fail_on_bad(request):
    return http_error(400) if request.text == "bad" else echo(request)


def test_a_failed_item_fails_alone(senate, model):
    model.script = fail_on_bad
    run = senate.execute(batch("a"), inputs=["1", "bad", "3"])
    result = run.output.batch
    assert (run.output.text, result.succeeded, result.failed) == ("", 2, 1)
    assert [item.output.text for item in result.items] == ["a(1)", "", "a(3)"]
    assert (result.succeeded_usage.model_calls, run.usage.model_calls) == (2, 3)
    (failed,) = senate.items(run.id, failed_only=True)
    assert (failed.index, failed.error.path) == (1, "batch/a#2")


def test_items_come_from_an_expression_and_their_texts_go_on(senate, model):
    model.script = by_name(plan='{"topics": ["t", "bad", {"id": 9007199254740993}]}', a=fail_on_bad)
    run = senate.execute(sequential("plan", batch("a", items="data.topics"), "reduce"))
    assert run.output.text == 'reduce(a(t)\n\na({"id":9007199254740993}))'
    assert len(list(senate.items(run.id))) == 3


def test_an_empty_list_is_an_empty_batch(senate):
    assert senate.execute(batch("a", items="[]")).output.batch.succeeded == 0


def test_max_concurrency_is_kept_and_defaults_to_64(senate, model):
    for limit, fields in ((3, {"max_concurrency": 3}), (64, {})):

        async def when_full(_, limit=limit):
            await until(lambda: model.most_in_flight >= limit)
            return "ok"

        model.reset(when_full)
        senate.execute(batch("a", **fields), inputs=["x"] * (2 * limit))
        assert model.most_in_flight == limit


def test_only_a_batch_of_local_models_alone_is_held_to_the_cpu_count():
    local = agent("a", model="local/m")
    assert is_all_local(sequential(local, team(local, lead={"model": "local/n"})))
    assert not is_all_local(sequential(local, agent("b", model="openai/m")))
    assert not is_all_local(agent("a", model="local/m", fallback_models=["openai/m"]))
    assert not is_all_local(team(local, lead={"model": "openai/m"}))


def test_a_flow_stops_if_every_item_fails_and_a_resume_retries_them(senate, model):
    model.script = fail_on_bad
    failure = senate.fails(sequential(batch("a"), "approver"), inputs=["bad", "bad"])
    assert (failure.reason, failure.path) == ("TOO_FEW_SUCCESSES", "sequential/batch")
    assert "0 of 2 succeeded and min_successes is 1; sequential/batch/a#1" in failure.message
    assert list(map(who, model.requests)) == ["a", "a"]
    model.script = echo
    assert senate.resume(failure.run_id).output.text == "approver(a(bad)\n\na(bad))"


@pytest.mark.parametrize(
    ("flow", "succeeds"),
    [
        (batch("a", items="['bad']"), True),
        (batch("a", items="['bad', '1']", min_successes=2), False),
        (batch("a", items="['bad', '1']", min_successes=1), True),
        (sequential(batch("a", items="['bad']", min_successes=0)), True),
        (sequential(batch("a", items="[]")), True),
        (sequential(batch("a", items="[]", min_successes=1)), False),
        (parallel(batch("a", items="['bad']"), "b", min_successes=1), True),
    ],
)
def test_min_successes_and_its_defaults(senate, model, flow, succeeds):
    model.script = fail_on_bad
    reason = senate.finish(senate.start(flow)).error.reason
    assert reason == (0 if succeeds else pb.ERROR_REASON_TOO_FEW_SUCCESSES)


def test_no_item_starts_once_too_many_have_failed(senate, model):
    model.script = fail_on_bad
    flow = batch("a", min_successes=4, max_concurrency=1)
    run_id = senate.fails(flow, inputs=["1", "bad", "bad", "4", "5"]).run_id
    assert len(model.requests) == 3
    model.reset(echo)
    assert (senate.resume(run_id).output.batch.succeeded, len(model.requests)) == (5, 4)


def test_data_that_is_too_large_is_left_out_and_fails_only_its_reader(senate, model):
    model.script = by_name(a=json.dumps(["x" * 400_000]), last="ok")
    output = senate.execute(sequential(batch("a")), inputs="x" * 5).output
    assert (output.data_json, output.data_omitted, output.batch.succeeded) == ("", True, 5)
    reader = agent("last", input="string(size(data))")
    assert senate.fails(sequential(batch("a"), reader), inputs="x" * 5).reason == "OUTPUT_TOO_LARGE"


def test_results_past_4_mib_reach_a_default_client(senate, model):
    model.script = lambda request: request.text.ljust(300_000, ".")
    run = senate.execute(batch("a", max_concurrency=8), inputs=map(str, range(20)))
    first = run.output.batch
    items = [*first.items, *senate.items(run.id, first.next_page_token)]
    assert len(first.items) == 3
    assert [item.output.text.rstrip(".") for item in items] == list(map(str, range(20)))
    assert [event.sequence for event in senate.events(run.id)] == list(range(1, 85))


def test_with_several_batches_the_path_is_asked_for(senate):
    run = senate.execute(parallel(batch("a", name="p"), batch("a", name="q")), inputs=["1"])
    assert "parallel/p or parallel/q" in refused(list, senate.items(run.id)).message
    assert len(list(senate.items(run.id, path="parallel/q"))) == 1
    bad_token = refused(list, senate.items(run.id, "-1"))
    assert bad_token.code == grpc.StatusCode.INVALID_ARGUMENT


def test_an_items_own_limit_fails_only_that_item(senate, model):
    model.script = lambda request: request.text
    item = loop(agent("a"), 5, should_stop="text == 'stop'", limits={"max_model_calls": 2})
    items = senate.execute(batch(item), inputs=["stop", "go"]).output.batch.items
    assert [item.error.reason for item in items] == [0, pb.ERROR_REASON_MODEL_CALL_LIMIT]


def test_a_batchs_text_past_3_mib_stops_it_unless_its_output_is_shorter(senate, model):
    model.script = lambda _: "x" * 400_000
    assert senate.text(sequential(batch("a", output="'done'")), inputs="x" * 10) == "done"
    failure = senate.fails(sequential(batch("a", max_concurrency=1)), inputs="x" * 100)
    assert (failure.reason, len(model.requests)) == ("OUTPUT_TOO_LARGE", 18)
