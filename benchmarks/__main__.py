"""Runs the benchmarks, prints their tables, and keeps them in benchmarks/results."""

import argparse
import importlib
import os
import platform
import re
import resource
import sys
import time
from pathlib import Path

import psutil
import pytest
import uvloop

from benchmarks.report import Report, with_block
from benchmarks.rig import Rig
from tests.support.programs import ROOT

PARTS = [
    "cpu",
    "waiting",
    "tokens",
    "reading",
    "blackboard",
    "scale",
    "listing",
    "extremes",
    "startup",
    "clients",
    "postgresql",
    "cluster",
]
RESULTS = ROOT / "benchmarks/results"
PAGE = ROOT / "docs/performance.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all"
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md too")
    parser.add_argument(
        "--answers", type=Path, metavar="FOLDER", help="recorded replies, for the part reading"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; choose from {', '.join(PARTS)}")
    if options.publish and options.quick:
        parser.error("the page holds full runs; drop --publish or --quick")
    if options.answers and len(list(options.answers.glob("replies_*.jsonl.gz"))) < 2:
        parser.error("--answers needs replies_mmlu_pro.jsonl.gz and replies_gsm8k.jsonl.gz")
    _allow_open_files(8192)
    uvloop.run(_run(options.parts or PARTS, Rig(options.quick), options.publish, options.answers))


async def _run(parts: list[str], rig: Rig, publish: bool, answers: Path | None) -> None:
    hardware = _hardware()
    print(hardware, flush=True)
    for part in parts:
        if part == "reading" and answers is None:
            print("\nSkipped reading: give it recorded replies with --answers FOLDER.", flush=True)
            continue
        arguments = [rig, answers] if part == "reading" else [rig]
        start = time.monotonic()
        try:
            report = await importlib.import_module(f"benchmarks.{part}").run(*arguments)
        except pytest.skip.Exception as missing:
            sys.exit(f"The part {part} {missing}")
        markdown = "\n\n".join([f"## {part}", *report.blocks.values()])
        print(f"\n{markdown}", flush=True)
        print(f"\n({part} took {time.monotonic() - start:.0f} s)", file=sys.stderr)
        _write(RESULTS, {f"{part}.md": f"{markdown}\n", **report.images})
        if publish:
            _publish(report, hardware)


def _publish(report: Report, hardware: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    for name, markdown in {"hardware": hardware, **report.blocks}.items():
        page = with_block(page, name, markdown)
    _write(PAGE.parent, {PAGE.name: page})
    _write(PAGE.parent / "images", report.images)


def _write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    return (
        f"Measured on {os.cpu_count()} cores of {model[1] if model else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}."
    )


def _allow_open_files(count: int) -> None:
    """A thousand votes hold five thousand connections. The processes that we start inherit this."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


main()
