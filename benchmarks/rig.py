"""The options of a benchmark, and the processes that it starts. All listen on loopback only."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import grpc

from benchmarks.caller import Senate
from tests.support.certificates import Authority
from tests.support.programs import ROOT
from tests.support.server import ServerProcess, settings

Environ = dict[str, str]

PEERS_PYTHON = ROOT / ".tools/peers/bin/python"
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_PROXY": "127.0.0.1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENAI_API_KEY": "unused",
}


class Model(Protocol):
    url: str


@dataclass(frozen=True)
class Rig:
    quick: bool
    # Gives the location of each server's store. By default it is a fresh SQLite file.
    store: Callable[[], str] | None = None

    @property
    def repeats(self) -> int:
        return 1 if self.quick else 3

    def size(self, full: int) -> int:
        return full // 10 if self.quick else full

    @asynccontextmanager
    async def senate(
        self, model: Model, environ: Environ = OFFLINE, **tables: dict
    ) -> AsyncIterator[Senate]:
        """`senate serve` at default settings."""
        with tempfile.TemporaryDirectory(prefix="senate-bench-") as folder:
            store = self.store() if self.store else f"{folder}/senate.db"
            document = settings(model, store, **tables)
            with ServerProcess(Path(folder), document, environ) as server:
                async with grpc.aio.insecure_channel(server.caller.address) as channel:
                    yield Senate(server, channel)


class Child:
    """A program that talks in lines."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self.pid = process.pid

    async def line(self) -> str:
        line = await self._process.stdout.readline()
        assert line, "the program ended early"
        return line.decode().strip()

    async def ask(self, command: str, argument: str = "") -> Any:
        """The answer is a line of JSON."""
        self._process.stdin.write(f"{command} {argument}\n".encode())
        return json.loads(await self.line())


@asynccontextmanager
async def child(*command: str | Path, environ: Environ = OFFLINE) -> AsyncIterator[Child]:
    """The program is to end when its input does."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, cwd=ROOT, env=os.environ | environ
    )
    try:
        yield Child(process)
        process.stdin.close()
        await asyncio.wait_for(process.wait(), 30)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def peer(module: str, environ: Environ = OFFLINE) -> AbstractAsyncContextManager[Child]:
    # The bare loop needs only aiohttp, which is among the development dependencies.
    python = Path(sys.executable) if module == "bare" else PEERS_PYTHON
    if not python.exists():
        sys.exit("The peers are not installed. `make bench` installs them.")
    return child(python, "-m", "benchmarks.peers", module, environ=environ)


@dataclass
class StandIn:
    """The provider of model_server.py."""

    program: Child
    origin: str
    # With which a process trusts it.
    environ: Environ

    @property
    def url(self) -> str:
        return f"{self.origin}/v1"

    def paced(self, milliseconds: int, transport: str = "openai") -> dict[str, str]:
        """A provider's table in Senate's config."""
        version = "" if transport == "anthropic" else "/v1"
        return {"transport": transport, "base_url": f"{self.origin}/{milliseconds}ms{version}"}

    async def calls(self) -> int:
        """How many calls it has had since it was last asked."""
        return await self.program.ask("calls")


@asynccontextmanager
async def stand_in(*, tls: bool = False) -> AsyncIterator[StandIn]:
    with tempfile.TemporaryDirectory(prefix="senate-bench-") as folder:
        certificate, environ = (), OFFLINE
        if tls:
            authority = Authority(Path(folder))
            certificate = authority.issue("provider")
            environ = OFFLINE | {"SSL_CERT_FILE": str(authority.certificate)}
        async with child(sys.executable, "-m", "benchmarks.model_server", *certificate) as program:
            yield StandIn(program, await program.line(), environ)
