"""Properties of random flows."""

import asyncio
import random

import pytest

from senate import v1 as pb
from tests.support.flows import agent, batch, sequential, who
from tests.support.model import http_error
from tests.support.random_flows import answer, random_flow
from tests.support.server import CALL_COST, flatten, kind, only


@pytest.mark.parametrize("seed", range(30))
def test_the_order_of_answers_changes_neither_result_nor_usage(senate, model, seed):
    flow = random_flow(random.Random(seed))
    runs = []
    for order in range(3):
        delays = random.Random(order)

        async def script(request, delays=delays):
            await asyncio.sleep(delays.choice([0, 0, 0.002, 0.006]))
            return answer(request)

        model.reset(script)
        events = list(flatten(senate.stream(flow, text_deltas=order == 1)))
        runs.append(run := events[-1].run_finished.run)
        assert [event.sequence for event in events] == list(range(1, len(events) + 1))
        assert run.usage == pb.Usage(
            model_calls=len(model.requests),
            input_tokens=sum(reply.input_tokens for reply in model.replies),
            output_tokens=sum(reply.output_tokens for reply in model.replies),
            tool_calls=sum(len(reply.tool_calls) for reply in model.replies),
            cost_usd=round(len(model.replies) * CALL_COST, 9),
        )
        assert_usage_adds_up(events)
        run.output.ClearField("messages")  # They hold the ids of tool calls, which are random.
    assert runs[0].output == runs[1].output == runs[2].output


@pytest.mark.parametrize("seed", range(15))
def test_retries_and_resumes_end_as_an_undisturbed_run_does(senate, model, seed):
    rng = random.Random(seed)
    flaky = batch("flaky", items="['a', 'b', 'c']", min_successes=0)
    stages = [sequential(flaky, random_flow(rng), name=name) for name in ("one", "two")]
    everything = "input + outputs.map(name, name + outputs[name].text).join()"
    flow = sequential(*stages, agent("last", input=everything))
    model.script = answer
    calm = senate.text(flow)

    def failing(*what):
        model.reset(lambda r: http_error(400) if {who(r), r.text} & {*what} else answer(r))

    failing("a", "b")
    run_id = senate.execute(flow).id
    for broken in (["a"], []):
        failing(*broken, "last")
        assert senate.resume(run_id, retry_failed_items=True).error.path == "sequential/last"
        failing(*broken)
        run = senate.resume(run_id)
        assert list(map(who, model.requests)) == ["last"]
    assert run.output.text == calm


def assert_usage_adds_up(events):
    calls = [event.path + "/" for event in events if kind(event) == "model_call_finished"]
    for event in only(events, "node_finished"):
        below = sum(path.startswith(event.path + "/") for path in calls)
        assert event.node_finished.usage.model_calls == below
