"""Runs that a released version began, with replies that this one reads otherwise."""

import gzip
from collections import Counter

import pytest

from senate import v1 as pb
from tests.store.unfinished import RUNS, SAVED, is_stuck, script
from tests.support.flows import who
from tests.support.model import forever
from tests.support.server import eventually, only


@pytest.fixture(params=sorted(SAVED.iterdir()), ids=lambda path: path.name)
def restored(request, store):
    store.write_bytes(gzip.decompress(request.param.read_bytes()))


def ids_by_name(senate):
    return {run.labels["name"]: run.id for run in senate.list().runs}


def assert_each_ends_as_it_began(senate, ids):
    for name, (_, text, still_asked) in RUNS.items():
        events = senate.events(ids[name])
        run = events[-1].run_finished.run
        assert (name, run.error.message, run.output.text) == (name, "", text)
        answered = [
            event
            for event in only(events, "model_call_finished")
            if event.model_call_finished.HasField("reply")
        ]
        turns = Counter((event.path, event.model_call_finished.turn) for event in answered)
        assert set(turns.values()) == {1}, name
        # The saved version's last event is the try that it gave up as it stopped.
        stopped = only(events, "model_call_retried")[0].sequence
        later = [e.path.rpartition("/")[2] for e in answered if e.sequence > stopped]
        asked = sorted(each.partition("#")[0].replace("team", "lead") for each in later)
        assert (name, asked) == (name, still_asked)
        assert all(event.sequence < stopped for event in only(events, "call_waiting")), name
        begun = {event.path for event in only(events, "node_started")}
        assert begun <= {event.path for event in only(events, "node_finished")}, name


@pytest.mark.usefixtures("restored")
def test_they_finish_and_repeat_no_finished_call(serve, model):
    model.script = script
    senate = serve()
    assert_each_ends_as_it_began(senate, ids := ids_by_name(senate))
    assert len(model.requests) == sum(len(asked) for _, _, asked in RUNS.values())

    # The item that could not read its fenced reply failed, and that stands until it is retried.
    assert senate.get(ids["root batch"]).output.batch.failed == 1
    model.reset(script)
    retried = senate.resume(ids["root batch"], retry_failed_items=True).output.batch
    assert ([item.output.text for item in retried.items], model.requests) == (["p", "p"], [])

    # A retry redoes what it could change, and a vote that does not read the batch is not that.
    run = senate.resume(ids["vote after a failed item"], retry_failed_items=True)
    assert (run.output.text, model.requests) == ("last(B)", [])


@pytest.mark.usefixtures("restored")
def test_they_can_be_cancelled_and_resumed(serve, model):
    model.script = lambda request: forever() if is_stuck(request) else script(request)
    senate = serve()
    ids = ids_by_name(senate)
    eventually(lambda: len(model.requests) >= len(RUNS))
    assert all(map(is_stuck, model.requests)), list(map(who, model.requests))
    for run_id in ids.values():
        senate.cancel(run_id)
        assert senate.finish(run_id).state == pb.RUN_STATE_CANCELLED
    model.script = script
    for run_id in ids.values():
        senate.resume(run_id)
    assert_each_ends_as_it_began(senate, ids)
