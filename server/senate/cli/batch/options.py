"""The options that say how to read the file of inputs."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer


@dataclass(frozen=True)
class FileOptions:
    column: Annotated[
        str | None, typer.Option("--column", "-c", metavar="NAME", help="The column of inputs.")
    ] = None
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet of a workbook that has several.")
    ] = None
    format: Annotated[
        Literal["csv", "tsv", "json", "jsonl", "lines"] | None,
        typer.Option(help="FILE's format, where its name does not tell."),
    ] = None
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="FILE's encoding, such as cp1252. Default: UTF-8."),
    ] = None
    quotes: Annotated[
        bool | None,
        typer.Option(
            "--quotes/--no-quotes", help="Whether quotes enclose cells, or are just text."
        ),
    ] = None
