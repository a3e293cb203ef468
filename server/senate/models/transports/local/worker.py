"""The program of a worker process: it loads one model, and runs each job on it in a thread."""

import ctypes
import os
import re
import signal
import sys
import threading

import msgspec

from senate.models.transports.local.model import Model, load
from senate.models.transports.local.protocol import LOADING, Command, Event, Failure, Job, to_line

_PR_SET_PDEATHSIG = 1


class _Jobs:
    _model: Model

    def __init__(self) -> None:
        # The pipe to the server gets a descriptor of its own, so that no library can print into it.
        self._events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._writing = threading.Lock()
        self._wanted: set[int] = set()

    def load(self, name: str) -> None:
        try:
            self._model = load(name)
        except BaseException as error:  # A panic in Rust is not an Exception.
            self._report(Event(LOADING, failure=Failure("load", str(error))))
        else:
            self._report(Event(LOADING))

    def obey(self, command: Command) -> None:
        if command.job:
            self._wanted.add(command.id)
            threading.Thread(target=self._run, args=(command.id, command.job)).start()
        else:
            self._wanted.discard(command.id)

    def _run(self, job_id: int, job: Job) -> None:
        failure = None
        try:
            for chunk in self._model.answer(job):
                if job_id not in self._wanted:
                    break
                self._report(Event(job_id, chunk))
        except (ValueError, TypeError, OverflowError) as error:
            # mistral.rs may add a backtrace, or advice on an option that a caller cannot set.
            failure = Failure("refused", re.split(r", perhaps|\n +0: ", str(error))[0])
        except BaseException as error:
            failure = Failure("broken", f"mistral.rs failed: {error}")
        self._wanted.discard(job_id)
        self._report(Event(job_id, failure=failure))

    def _report(self, event: Event) -> None:
        with self._writing:
            self._events.write(to_line(event))
            self._events.flush()


def main(name: str) -> None:
    # The server's death closes our pipes, which ends this process whether it reads or writes.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.platform == "linux":
        # It does neither while mistral.rs loads weights, so the kernel is asked to end it as well.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    try:
        jobs = _Jobs()
        threading.Thread(target=jobs.load, args=(name,)).start()
        for line in sys.stdin.buffer:
            jobs.obey(msgspec.json.decode(line, type=Command))
    finally:
        # An ordinary exit would wait for the threads.
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
