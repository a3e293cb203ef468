from collections import Counter
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate import v1 as pb
from senate.engine.early_stop import next_wave
from tests.support.flows import agent, by_name, voting
from tests.support.model import Reply, http_error
from tests.support.server import only

SENTIMENTS = ["positive", "negative"]


def test_the_result_is_the_first_declared_winning_voters_output(senate, model):
    model.script = by_name(z="Negative.", y="Fine.\n**Positive.**", x="label: POSITIVE")
    output = senate.execute(voting("z", "y", "x", choices=SENTIMENTS), "Nice").output
    assert output.text == "Fine.\n**Positive.**"
    assert (output.vote.winner, output.vote.tied) == ("positive", False)
    assert output.vote.tally == {"positive": 2, "negative": 1}
    assert [ballot.voter for ballot in output.vote.ballots] == ["z", "y", "x"]
    assert model.requests[0].text == "Nice\n\nAnswer with exactly one of: positive, negative"


def test_a_tie_and_a_failed_ballot_are_reported(senate, model):
    model.script = by_name(a="B", b="A", c=http_error(400))
    vote = senate.execute(voting("a", "b", "c", vote_extractor="text", min_successes=2)).output.vote
    assert (vote.winner, vote.tied) == ("A", True)
    assert vote.ballots[2].error.reason == pb.ERROR_REASON_PROVIDER_REJECTED


def test_the_tie_breaker_must_pick_one_of_the_tied(senate, model):
    model.script = by_name(a="A", b="B")
    flow = voting("a", "b", vote_extractor="text", tie_breaker="tied[tally['A']]")
    assert senate.text(flow) == "B"
    flow.voting.tie_breaker = "'C'"
    assert senate.fails(flow).reason == "EXPRESSION_FAILED"


def test_empty_and_unlisted_votes_abstain_and_no_vote_fails(senate, model):
    model.script = by_name(a="yes", b="maybe", c="-")
    flow = voting("a", "b", "c", vote_extractor="text == '-' ? '' : text", choices=["yes", "no"])
    ballots = senate.execute(flow).output.vote.ballots
    assert [ballot.WhichOneof("outcome") for ballot in ballots] == ["vote", *["abstained"] * 2]
    assert senate.fails(voting("b", "c", choices=["yes", "no"])).reason == "NO_VOTES"


def test_a_reply_counts_for_the_choice_that_it_concludes_with(senate, model):
    model.script = by_name(a="The answer is C.\nWrong option: B", b="The answer is (C).", c="B")
    assert senate.execute(voting("a", "b", "c", choices=[*"ABCD"])).output.vote.tally == {
        "C": 2,
        "B": 1,
    }


def test_a_walk_through_the_options_that_is_cut_off_abstains(senate, model):
    model.script = by_name(a=Reply("A) Stockholm, which", finish_reason="length"), b="C")
    flow = voting(agent("a", allow_truncation=True), "b", choices=[*"ABCD"])
    vote = senate.execute(flow).output.vote
    assert vote.tally == {"C": 1} and "cut off" in vote.ballots[0].abstained


def test_an_extractor_that_errors_fails_that_ballot(senate, model):
    model.script = by_name(a='```json\n{"label": "yes"}\n```', b="No JSON.")
    flow = voting("a", "b", vote_extractor="data.label")
    failure = senate.fails(flow)
    assert (failure.reason, failure.message.count("for b, ")) == ("EXPRESSION_FAILED", 1)
    flow.voting.min_successes = 2
    assert senate.fails(flow).reason == "TOO_FEW_SUCCESSES"
    flow.voting.min_successes = 1
    good, bad = senate.execute(flow).output.vote.ballots
    assert (good.vote, bad.error.path) == ("yes", "voting/b")
    assert bad.error.reason == pb.ERROR_REASON_EXPRESSION_FAILED


def test_samples_have_paths_of_their_own(senate):
    run = senate.execute(voting("a", samples=3, vote_extractor="text"))
    assert run.output.vote.tally == {"ok": 3}
    paths = {event.path for event in only(senate.events(run.id), "model_call_finished")}
    assert paths == {"voting/a#1", "voting/a#2", "voting/a#3"}


@pytest.mark.parametrize(
    ("early_stop", "calls"), [(pb.EARLY_STOP_SETTLED, 11), (pb.EARLY_STOP_CONFIDENT, 4)]
)
def test_early_stopping_skips_the_rest(senate, early_stop, calls):
    run = senate.execute(voting("a", samples=21, vote_extractor="text", early_stop=early_stop))
    assert (run.usage.model_calls, run.output.stop_reason) == (calls, pb.STOP_REASON_EARLY_STOP)
    assert [b.skipped for b in run.output.vote.ballots] == [False] * calls + [True] * (21 - calls)
    ends = only(senate.events(run.id), "node_finished")
    assert sum(event.node_finished.skipped for event in ends) == 21 - calls


def test_a_vote_does_not_stop_early_short_of_min_successes(senate):
    flow = voting("a", samples=9, choices=["ok"], early_stop="EARLY_STOP_SETTLED", min_successes=7)
    assert senate.execute(flow).usage.model_calls == 7


def count_early(votes, confidence):
    tally, cast = Counter(), 0
    while size := next_wave(tally, len(votes) - cast, confidence):
        tally.update(filter(None, votes[cast : cast + size]))
        cast += size
    return tally, cast


def leaders(tally):
    return {vote for vote in tally if tally[vote] == max(tally.values())}


@given(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=25))
def test_settling_never_changes_the_winner_and_wastes_no_voter(votes):
    tally, cast = count_early(votes, None)
    assert leaders(tally) == leaders(Counter(filter(None, votes)))
    if cast:
        assert next_wave(Counter(filter(None, votes[: cast - 1])), len(votes) - cast + 1, None)


@given(st.integers(0, 60), st.integers(0, 30), st.floats(0.51, 0.999))
def test_confidence_is_the_beta_posterior(lead, runner_up, confidence):
    leader, tosses = runner_up + lead, 2 * runner_up + lead + 1
    posterior = sum(comb(tosses, heads) for heads in range(leader + 1)) / 2**tosses
    stopped = next_wave(Counter(a=leader, b=runner_up), 1000, confidence) == 0
    assert stopped == (posterior > confidence) or posterior == pytest.approx(confidence)
