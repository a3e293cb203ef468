"""Modules that take long to import, and are imported in a thread when a call first needs them."""

import asyncio
import importlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# `sys.modules` will not do, as it also holds a module that another thread has only begun.
_modules: dict[str, Any] = {}
# Calls that come during a slow import share it, and leave the other threads free.
_imports: dict[str, Future[Any]] = {}
_importer = ThreadPoolExecutor(thread_name_prefix="import")


class NotImportedError(Exception):
    """Plain code needs a module that is not loaded yet. `with_imports` loads it and tries again."""


def imported(name: str) -> Any:
    if name not in _modules:
        raise NotImportedError(name)
    return _modules[name]


def import_now(name: str) -> Any:
    _modules[name] = importlib.import_module(name)
    return _modules[name]


async def with_imports(function: Callable[[], T]) -> T:
    """Calls a function that uses `imported`. It must be safe to start again from the top."""
    while True:
        try:
            return function()
        except NotImportedError as missing:
            name = str(missing)
        if name not in _imports:
            _imports[name] = _importer.submit(import_now, name)
        await asyncio.shield(asyncio.wrap_future(_imports[name]))
