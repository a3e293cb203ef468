import re

from tests.support.flows import agent, by_name, parallel
from tests.support.model import Reply


def test_a_cut_off_reply_shows_in_the_log_the_summary_and_the_report(cli, model, flow_file):
    model.script = by_name(cut=Reply("half", finish_reason="length"))
    flow = flow_file(parallel(agent("cut", allow_truncation=True), "whole"))
    done = cli("run", flow, "x")
    assert "parallel/cut: done, truncated, 15 tokens" in done.err
    assert "parallel/whole: done, 15 tokens" in done.err
    assert "note:   truncated: the token limit cut off" in done.err
    run_id = re.search(r"run: +(\S+)", done.err)[1]
    assert "<strong>Truncated:</strong>" in cli("runs", "show", run_id, "--html").out
