"""The server's side of a worker process: starting it, giving it jobs, and noticing its death."""

import asyncio
import itertools
import os
import re
import sys
from pathlib import Path
from typing import Self, cast

import msgspec

from senate import v1 as pb
from senate.models.failures import BrokenReplyError, ProviderError, reported_failure
from senate.models.seam import Emit
from senate.models.transports.local.protocol import LOADING, Command, Event, Failure, Job, to_line

# A worker reads files that strangers published, so it inherits only the variables that it needs.
_FOR_RUNNING = re.compile(
    r"PATH|HOME|LANG|TMPDIR|TZ|(DY)?LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE)|XDG_CACHE_HOME"
    r"|(LC|RUST|RAYON|CANDLE|MISTRALRS|CUDA)_\w+"
)
_FOR_DOWNLOADING = re.compile(
    r"(HF|HUGGINGFACE_HUB|HUGGING_FACE_HUB|SSL_CERT)_\w+|DO_NOT_TRACK|(?i:(https?|all|no)_proxy)"
)
_DEFAULTS = {
    "RUST_LOG": "off",
    # Idle threads that spin make a model several times slower on a machine that has other work.
    "CANDLE_BARRIER_POOL_SPIN_LIMIT": "0",
}
_EVENTS = msgspec.json.Decoder(Event)


class Worker(asyncio.SubprocessProtocol):
    """One process with one model in it. Once it `has_failed`, only a new one can help."""

    _process: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._failure: Failure | None = None
        self._loading_ended = asyncio.Event()
        self._exited = asyncio.Event()
        self._ids = itertools.count(LOADING + 1)
        self._inboxes: dict[int, asyncio.Queue[Event]] = {}
        self._unfinished_line = bytearray()

    @classmethod
    async def start(cls, model: str) -> Self:
        # -P keeps files in the working directory from being imported.
        command = sys.executable, "-P", "-m", f"{__package__}.worker", model
        try:
            _, worker = await asyncio.get_running_loop().subprocess_exec(
                cls,
                *command,
                stderr=None,
                env=_environment(model),
                # Ctrl-C then reaches only the server, which decides when its workers stop.
                start_new_session=True,
            )
        except OSError as error:
            raise BrokenReplyError(f"cannot start the model's process: {error}") from None
        return worker

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    async def wait_until_loaded(self) -> None:
        """Loading goes on if this is cancelled, since the next call will want the model too."""
        await self._loading_ended.wait()
        if self._failure:
            raise _to_error(self._failure)

    async def run(self, job: Job, emit: Emit) -> None:
        """Cancelling this stops the job at its next token."""
        job_id = next(self._ids)
        inbox = self._inboxes[job_id] = asyncio.Queue()
        try:
            self._tell(Command(job_id, job))
            while (event := await inbox.get()).chunk:
                emit(event.chunk)
        except BaseException:
            self._tell(Command(job_id))
            raise
        finally:
            del self._inboxes[job_id]
        if event.failure:
            raise _to_error(event.failure)

    async def stop(self) -> None:
        self._process.close()
        await self._exited.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            for event in _EVENTS.decode_lines(self._unfinished_line + lines):
                self._receive(event)
            self._unfinished_line.clear()
        self._unfinished_line += rest

    def process_exited(self) -> None:
        status = self._process.get_returncode() or 0
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        self._failure = self._failure or Failure("died", f"the model's process {how}")
        for job_id, inbox in self._inboxes.items():
            inbox.put_nowait(Event(job_id, failure=self._failure))
        self._process.close()
        self._loading_ended.set()
        self._exited.set()

    def _receive(self, event: Event) -> None:
        if event.id == LOADING:
            self._loading_ended.set()
            if event.failure:
                self._failure = event.failure
                self._process.close()
        elif inbox := self._inboxes.get(event.id):
            inbox.put_nowait(event)

    def _tell(self, command: Command) -> None:
        stdin = cast(asyncio.WriteTransport | None, self._process.get_pipe_transport(0))
        # A closed pipe means that the process is ending, and `process_exited` will fail its jobs.
        if stdin and not stdin.is_closing():
            stdin.write(to_line(command))


def _environment(model: str) -> dict[str, str]:
    needed = [_FOR_RUNNING] if Path(model).is_dir() else [_FOR_RUNNING, _FOR_DOWNLOADING]
    return _DEFAULTS | {
        name: value
        for name, value in os.environ.items()
        if any(names.fullmatch(name) for names in needed)
    }


def _to_error(failure: Failure) -> ProviderError:
    match failure.kind:
        case "load":
            return ProviderError(
                pb.ERROR_REASON_PROVIDER_REJECTED,
                f"cannot load the model: {failure.message}",
                "Name a Hugging Face repository or a folder with safetensors weights, and set "
                "HF_TOKEN if the repository is gated.",
                declined=True,
            )
        case "refused":
            return reported_failure({"code": 400, "message": failure.message})
        case "broken":
            return BrokenReplyError(failure.message)
        case "died":
            return BrokenReplyError(
                failure.message,
                "The next call starts it again. If the machine ran out of memory, use a smaller "
                "model or lower the provider's max_concurrency.",
            )
