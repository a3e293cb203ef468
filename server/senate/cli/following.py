"""Follows a run to its end, and tells what came of it."""

import signal
from collections.abc import Sequence
from contextlib import suppress

import typer

from senate import v1 as pb
from senate.cli import questions, terminal, wording
from senate.cli.display import Display, View
from senate.cli.target import Target
from senate.client import Client, RunEvents, RunFailedError

INTERRUPTED = 128 + signal.SIGINT

_RAISE_LIMIT = {
    pb.ERROR_REASON_COST_LIMIT: "--max-cost USD",
    pb.ERROR_REASON_TOKEN_LIMIT: "--max-tokens N",
    pb.ERROR_REASON_MODEL_CALL_LIMIT: "--max-calls N",
    pb.ERROR_REASON_TIMEOUT: "--timeout SECONDS",
}


def follow(
    client: Client, events: RunEvents, view: View, target: Target, *, asks: bool = True
) -> tuple[pb.Run, int]:
    """Gives the run as it ended, and the command's exit status."""

    def attend(call: pb.WaitingCall) -> None:
        if questions.is_waiting(client, events.run_id, call):
            with display.paused():
                if not (asks and questions.ask(client, events.run_id, call)):
                    terminal.say(questions.how_to_answer(target, events.run_id, call))

    with Display(view) as display:
        try:
            with events, suppress(RunFailedError):
                for event in events:
                    display.show(event)
                    if event.HasField("call_waiting"):
                        attend(event.call_waiting)
        except KeyboardInterrupt:
            if events.run is None:
                raise
            view.apply(pb.Event(time=events.run.finish_time, run_finished=pb.RunFinished()))
            return events.run, INTERRUPTED
    assert events.run is not None
    failed = events.run.state != pb.RUN_STATE_SUCCEEDED or events.run.output.batch.failed
    return events.run, 1 if failed else 0


def print_result(client: Client, run: pb.Run, *, as_json: bool) -> None:
    output = run.output
    is_batch = output.HasField("batch") and not output.text
    if as_json:
        if is_batch and output.batch.next_page_token:
            del output.batch.items[:]
            output.batch.items.extend(client.batch_items(run.id))
            output.batch.next_page_token = ""
        terminal.emit_json(run, indent=2)
    elif is_batch:
        for item in client.batch_items(run.id):
            terminal.emit_json(item)
    elif run.state == pb.RUN_STATE_SUCCEEDED:
        terminal.emit(output.text, end="" if output.text.endswith("\n") else "\n")


def summary(run: pb.Run) -> str:
    facts, output = {}, run.output
    if output.HasField("vote"):
        facts["winner"] = output.vote.winner + (" (by tie-break)" if output.vote.tied else "")
        facts["tally"] = wording.tally(output.vote)
    if output.HasField("batch"):
        facts["items"] = f"{output.batch.succeeded:,} succeeded, {output.batch.failed:,} failed"
    if output.truncated:
        facts["note"] = f"truncated: {wording.CUT_OFF}; raise max_tokens"
    facts["usage"] = wording.usage(run.usage)
    facts["run"] = f"{run.id} {wording.state(run)}"
    if run.state == pb.RUN_STATE_FAILED:
        facts["error"] = f"{run.error.path}: {run.error.message}"
    return "\n".join(
        f"{name + ':':<8}{terminal.one_line(fact, 4000)}" for name, fact in facts.items()
    )


def limit_to_raise(run: pb.Run) -> str | None:
    """The option of the limit that stopped a run, unless the limit is an inner node's."""
    return _RAISE_LIMIT.get(run.error.reason) if run.error.path == run.name else None


def conclude(
    client: Client,
    ending: tuple[pb.Run, int],
    target: Target,
    *,
    as_json: bool,
    local_models: Sequence[str] = (),
) -> None:
    run, status = ending
    print_result(client, run, as_json=as_json)
    terminal.say(summary(run))
    words = [word for model in local_models for word in ("--allow", model)]
    if run.output.batch.failed:
        words += ["--retry-failed"]
    elif option := limit_to_raise(run):
        words += option.split()
    if run.state != pb.RUN_STATE_SUCCEEDED or run.output.batch.failed:
        resume = target.command("runs", "resume", run.id, *words)
        terminal.say(f"to go on, paying only for what is unfinished: {resume}")
    raise typer.Exit(status)
