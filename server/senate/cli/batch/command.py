"""The command's options, and its steps."""

from pathlib import Path
from typing import Annotated

import typer

from senate import v1 as pb
from senate.cli import files, following, terminal, wording
from senate.cli.batch.job import Job
from senate.cli.batch.options import FileOptions
from senate.cli.batch.progress import BatchView
from senate.cli.options import FlowArgument, LimitOptions, SpecOptions
from senate.cli.source import Source, read_source
from senate.cli.target import Target
from senate.client import Client
from senate.errors import ConfigError, quote


def batch(
    flow: FlowArgument,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="CSV, TSV, a workbook, JSON, JSON Lines or lines."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv, .json or .jsonl to write."
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=10_000, help="Rows at a time. Default: as for any batch."
        ),
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run the rows that failed again.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier result.")] = False,
    *,
    reading: FileOptions,
    options: SpecOptions,
    limits: LimitOptions,
    target: Target,
) -> None:
    """Run a flow on each row of a file, and write each row with its result.

    After an interruption, the same command goes on without paying again.
    """
    from senate.cli.batch.results import render
    from senate.cli.batch.table import read_table

    source = read_source(flow, options, target)
    table = read_table(file, reading)
    output_format = _output_format(output, table.format, file, source)
    inputs = [text for text in table.inputs() if text]
    where = "" if table.format == "lines" else f" from the column {quote(table.column)}"
    where += f" of the sheet {quote(table.sheet)}" if table.sheet else ""
    terminal.say(f"{wording.count(len(inputs), 'input')}{where}")
    if blank := len(table.rows) - len(inputs):
        terminal.say(f"{wording.count(blank, 'row')} with no input will not be run")

    with source.connect() as client:
        job = Job(client, source, inputs, limits.to_proto(), concurrency)
        events = job.attach(fresh=fresh, retry_failed=retry_failed)
        run, status = following.follow(client, events, BatchView(len(inputs)), source.target)
        if status != following.INTERRUPTED:
            files.deliver(render(table, client.batch_items(run.id), output_format), output)
            if output:
                terminal.say(f"wrote {output}")
        terminal.say(following.summary(run))
        _advise(client, run, fresh)
    raise typer.Exit(status)


def _output_format(output: Path | None, input_format: str, file: Path, source: Source) -> str:
    from senate.cli.batch.table import FORMATS, WORKBOOKS

    like_input = "jsonl" if input_format == "lines" else input_format
    if output is None:
        return like_input
    for read in filter(None, [file, source.flow_file, source.target.config]):
        if output.exists() and read.exists() and output.samefile(read):
            raise ConfigError(f"--output: that would overwrite {read}; name another file")
    if output.suffix.lower() in WORKBOOKS:
        raise ConfigError("--output: workbooks are only read; name a .csv, which spreadsheets open")
    if output.suffix and output.suffix.lower() not in FORMATS:
        raise ConfigError(f"--output: the name must end in one of {', '.join(FORMATS)}")
    files.check_writable(output)
    return FORMATS.get(output.suffix.lower(), like_input)


def _advise(client: Client, run: pb.Run, fresh: bool) -> None:
    again = "run the same command" + (" without --fresh" if fresh else "")
    if run.output.batch.failed:
        first = next(client.batch_items(run.id, failed_only=True))
        terminal.say(f"the first failure: {terminal.one_line(first.error.message, 500)}")
        terminal.say(f"to try only the failed rows again, {again}, with --retry-failed")
    elif option := following.limit_to_raise(run):
        terminal.say(f"to go on without paying again, {again}, with a higher {option.split()[0]}")
    elif run.state != pb.RUN_STATE_SUCCEEDED:
        terminal.say(f"to go on without paying again, {again}")
