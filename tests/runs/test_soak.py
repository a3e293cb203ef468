"""Runs under provider faults, cancels and stalled readers. SENATE_SOAK_SECONDS sets how long."""

import itertools
import os
import random
import re
import statistics
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

from senate import v1 as pb
from tests.support.flows import parallel, sequential, voting
from tests.support.model import Raw, Reply, forever, http_error
from tests.support.server import eventually, free_port
from tests.support.wires import sse

SECONDS = float(os.environ.get("SENATE_SOAK_SECONDS", "6"))
CALLERS = 12
FLOWS = [voting(*"abc", choices=["yes"], min_successes=1), sequential("a", parallel("b", "c"))]


def unreliable(rng):
    faults = [
        lambda: http_error(500, headers={"retry-after-ms": "5"}),
        lambda: http_error(400),
        lambda: Raw(sse({"choices": [{"delta": {"content": "cut"}}]})),
        lambda: Raw(b"<html>Bad gateway</html>", 502, {"retry-after-ms": "5"}),
        forever,
    ]
    healthy = Reply("yes\n" + "and so on " * 20, chunk_chars=80, chunk_delay=0.002)
    return lambda _: rng.choice(faults)() if rng.random() < 0.03 else healthy


def keep_calling(senate, seed, until):
    """Gives the ids of the runs that it started."""
    rng, ids, stalled = random.Random(seed), [], []
    while time.monotonic() < until:
        stream = senate.stream(
            rng.choice(FLOWS), request_id=f"{seed}-{len(ids)}" * rng.randint(0, 1)
        )
        ids.append(next(stream).run_id)
        luck = rng.random()
        if luck < 0.05:
            senate.cancel(ids[-1])
        elif luck < 0.1:
            stream.cancel()
        elif luck < 0.15:
            stalled.append(stream)
            if len(stalled) > 5:
                stalled.pop(0).cancel()
        else:
            try:
                for response in stream:
                    assert response.run_id == ids[-1]
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.ABORTED
    for stream in stalled:
        stream.cancel()
    return ids


@pytest.mark.timeout(SECONDS + 180)
def test_every_run_ends_and_memory_tasks_and_sockets_level_off(serve_process, model):
    model.script = unreliable(random.Random(0))
    listen = f"127.0.0.1:{free_port()}"
    server = serve_process(
        providers={"test": {"idle_timeout_seconds": 0.5}}, telemetry={"metrics_listen": listen}
    )
    senate, process = server.caller, psutil.Process(server.process.pid)

    def tasks():
        with urllib.request.urlopen(f"http://{listen}/metrics") as response:
            return float(re.search(r"(?m)^senate_tasks (.+)", response.read().decode())[1])

    idle_tasks, samples = tasks(), []
    with ThreadPoolExecutor(CALLERS) as pool:
        until = time.monotonic() + SECONDS
        callers = [pool.submit(keep_calling, senate, seed, until) for seed in range(CALLERS)]
        while time.monotonic() < until:
            time.sleep(SECONDS / 40)
            samples.append((process.memory_info().rss >> 20, tasks(), process.num_fds()))
            model.requests.clear()
            model.replies.clear()
        ids = list(itertools.chain.from_iterable(caller.result() for caller in callers))

    eventually(lambda: tasks() <= idle_tasks and not model.in_flight)
    states = Counter(pb.RunState.Name(senate.get(run_id).state) for run_id in ids)
    assert set(states) <= {"RUN_STATE_SUCCEEDED", "RUN_STATE_FAILED", "RUN_STATE_CANCELLED"}
    assert "Traceback" not in server.log.read_text()
    quarter = len(samples) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"{dict(states)}; MB, tasks and files: {early} in the second quarter, {late} in the last")
    assert all(after < before * 1.2 + 40 for before, after in zip(early, late, strict=True))
