"""Task groups that fail with one plain exception, as the rest of the code expects."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup

from senate.errors import most_telling


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except BaseExceptionGroup as group:
        error = most_telling(group.exceptions)
        raise error from error.__cause__


@asynccontextmanager
async def background(*jobs: Callable[[], Coroutine[Any, Any, object]]) -> AsyncIterator[TaskGroup]:
    """Run jobs, and any more that are started in the group, until the block ends."""
    async with task_group() as tasks:
        for job in jobs:
            tasks.start_soon(job)
        yield tasks
        tasks.cancel_scope.cancel()
