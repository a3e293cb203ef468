"""Whichever index a listing walks, it gives the runs that pass every filter."""

import itertools
import random

import pytest

from senate import v1 as pb
from senate.store import run_lists
from tests.support.flows import agent, by_name
from tests.support.model import call, forever, http_error

NODES = {
    pb.RUN_STATE_SUCCEEDED: agent("good"),
    pb.RUN_STATE_FAILED: agent("bad"),
    pb.RUN_STATE_RUNNING: agent("slow"),
    pb.RUN_STATE_WAITING: agent("asking", tools=[{"name": "ask"}]),
}
# How often a run has each.
LABELS = {"common": 0.9, "usual": 0.5, "rare": 0.15}


@pytest.mark.parametrize("sample", [2, 500])
def test_every_mix_of_filters_lists_the_right_runs(senate, model, monkeypatch, sample):
    monkeypatch.setattr(run_lists, "_SAMPLE", sample)
    model.script = by_name(bad=http_error(400), slow=lambda _: forever(), asking=call("ask"))
    chance = random.Random(0)
    runs = []
    for state in chance.choices(list(NODES), weights=[8, 2, 1, 1], k=40):
        labels = {key: chance.choice("aab") for key in LABELS if chance.random() < LABELS[key]}
        run_id = senate.start(NODES[state], labels=labels)
        if state == pb.RUN_STATE_WAITING:
            senate.waiting(run_id)
        elif state != pb.RUN_STATE_RUNNING:
            senate.finish(run_id)
        runs.insert(0, (run_id, state, labels))

    def listed(token="", **filters):
        page = senate.list(page_size=7, page_token=token, **filters)
        rest = listed(page.next_page_token, **filters) if page.next_page_token else []
        return [(run.id, run.state, dict(run.labels)) for run in page.runs] + rest

    for state, values in itertools.product([0, *NODES], itertools.product(["", "a"], repeat=3)):
        labels = {key: value for key, value in zip(LABELS, values, strict=True) if value}
        wanted = [run for run in runs if state in (0, run[1]) and labels.items() <= run[2].items()]
        assert listed(state=state, labels=labels) == wanted
