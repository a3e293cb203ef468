"""Runs callers' expressions and schemas in a worker process, unless they are sure to be quick.

The libraries bound neither time nor memory, and cannot be interrupted.
"""

import asyncio
import contextlib
import resource
import signal
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
import anyio.to_process

from senate.flow import expressions, schemas
from senate.flow.expressions import ExpressionError, Signature
from senate.flow.reading import arguments as tool_arguments

T = TypeVar("T")

CPU_SECONDS = 2
MEMORY_BYTES = 1 << 30
# By default there is one for each CPU of the machine, whose memory a container does not have.
WORKERS = 2
# Mending does work in Python for each wrong value, so long arguments go to a worker too.
MAX_MENDED_HERE_CHARS = 8 << 10
_TOO_COSTLY = f"needs over {CPU_SECONDS} s of CPU or {MEMORY_BYTES >> 30} GiB of memory"


async def evaluate(source: str, shape: Signature, variables: dict[str, Any]) -> Any:
    if expressions.check_expression(source, shape).is_cheap(variables):
        return expressions.evaluate(source, shape, variables)
    try:
        return await _in_worker(expressions.evaluate, source, shape, variables)
    except MemoryError:
        raise ExpressionError(f"it {_TOO_COSTLY}; simplify it") from None


async def violation(schema: str, text: str) -> str | None:
    if schemas.is_cheap(schema, text):
        return schemas.violation(schema, text)
    try:
        return await _in_worker(schemas.violation, schema, text)
    except MemoryError:
        return f"checking it against the schema {_TOO_COSTLY}"


async def mended(schema: str, text: str) -> str | None:
    if len(text) <= MAX_MENDED_HERE_CHARS and schemas.is_cheap(schema, text):
        return tool_arguments.mended(schema, text)
    try:
        return await _in_worker(tool_arguments.mended, schema, text)
    except MemoryError:
        return None


async def _in_worker(function: Callable[..., T], *arguments: object) -> T:
    """Work that has begun outlasts a cancel, as anyio would lose a worker that is starting."""
    workers = anyio.to_process.current_default_process_limiter()
    workers.total_tokens = WORKERS
    await workers.acquire_on_behalf_of(turn := object())
    work = asyncio.create_task(
        anyio.to_process.run_sync(
            _limited, function, *arguments, cancellable=True, limiter=anyio.CapacityLimiter(1)
        )
    )
    work.add_done_callback(lambda _: workers.release_on_behalf_of(turn))
    try:
        return await asyncio.shield(work)
    except (anyio.BrokenWorkerProcess, RecursionError):
        raise MemoryError from None


def _limited(function: Callable[..., T], *arguments: object) -> T:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # macOS does not take this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # This timer counts CPU, so a busy machine fails nothing. Its signal ends the process.
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        return function(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
