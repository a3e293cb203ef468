"""The wiring: from a config to a running server, and back down again."""

import asyncio
import gc
import logging
import os
import signal
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import anyio
import uvloop

from senate import v1 as pb
from senate.beat import Beat
from senate.concurrency import background
from senate.config import Config
from senate.engine.context import Services
from senate.engine.patterns import PATTERNS
from senate.flow.catalog import read_catalog
from senate.flow.check import Known
from senate.flow.limits import from_ceilings
from senate.flow.local_models import allowing_local, models_in
from senate.models.gateway import Models
from senate.rpc.access import check_exposure
from senate.rpc.blackboard_service import BlackboardServicer
from senate.rpc.run_service import RunServicer
from senate.rpc.server import Server
from senate.runs.admission import Admission
from senate.runs.executor import Executor
from senate.runs.following import Following
from senate.runs.local import LocalDispatcher
from senate.runs.retention import enforce_retention
from senate.store.journal import BEAT_SECONDS
from senate.store.opening import open_store, require_cluster_extra
from senate.store.owners import Role
from senate.store.patient import PatientDatabase
from senate.store.runs import RunTable
from senate.telemetry.logs import configure_logging
from senate.telemetry.setup import telemetry
from senate.tools.mcp import McpServers

logger = logging.getLogger(__name__)


def serve(config: Config) -> None:
    """Serve until SIGTERM or SIGINT, then drain."""
    configure_logging(as_json=config.telemetry.log_format == "json")

    async def main() -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with running(config, os.environ) as address:
                _tune_gc()
                logger.info("listening on %s", address)
                await anext(signals)
                logger.info("stopping")

    uvloop.run(main())


@contextmanager
def embedded(config: Config) -> Iterator[str]:
    """A server for one command, in a thread, on a socket that only this user can reach.

    It recovers nothing. What it leaves unfinished goes on when a request names that run again.
    """
    with tempfile.TemporaryDirectory(prefix="senate-") as folder:
        unset = dict.fromkeys(("tls_cert", "tls_key", "health_listen"))
        private = {"listen": f"unix:{folder}/socket", "drain_seconds": 0, **unset}
        server = config.server.model_copy(update=private)
        config = config.model_copy(update={"server": server, "auth": None})
        with in_thread(config, os.environ, for_command=True) as address:
            yield address


@contextmanager
def in_thread(
    config: Config, environ: Mapping[str, str], *, for_command: bool = False
) -> Iterator[str]:
    started: Future[str] = Future()
    stopping: Future[None] = Future()

    async def main() -> None:
        try:
            async with running(config, environ, for_command=for_command) as address:
                started.set_result(address)
                await asyncio.wrap_future(stopping)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=lambda: uvloop.run(main()), name="senate", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stopping.set_result(None)
        thread.join()


@asynccontextmanager
async def running(
    config: Config, environ: Mapping[str, str], *, for_command: bool = False
) -> AsyncIterator[str]:
    """Gives the address on which it listens."""
    check_exposure(config)
    flows = read_catalog(config)
    config = allowing_local(config, (name for flow in flows.values() for name in models_in(flow)))
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(models := Models(config, environ))
        known = _known(config, flows, models)
        observers = () if for_command else stack.enter_context(telemetry(config.telemetry, environ))
        role = Role.COMMAND if for_command else Role.REPLICA if config.cluster else Role.SERVER
        store = await stack.enter_async_context(open_store(config, role))
        database = store.database
        tasks = await stack.enter_async_context(background())

        mcp = McpServers(config.mcp, environ, tasks)
        patterns = {kind: pattern.run for kind, pattern in PATTERNS.items()}
        patient = PatientDatabase(database)
        services = Services(config, patient, Beat(BEAT_SECONDS), models, mcp, observers, patterns)
        executor = Executor(services)
        here = LocalDispatcher(store, executor, tasks)
        following = Following(database, executor, config.server.heartbeat_seconds)
        boards = BlackboardServicer(database, config)

        server = Server(config, store.is_reachable)
        stack.push_async_callback(server.stop)
        tasks.start_soon(executor.follow_cancels)
        replica = None
        if config.cluster and not for_command:
            require_cluster_extra("temporalio", "[cluster]")
            from senate.cluster.replica import join_cluster

            joining = join_cluster(config.cluster, environ, store, executor, here)
            replica = await stack.enter_async_context(joining)
            server.checks["temporal"] = replica.reaches_temporal
        if not for_command:
            await here.recover()
            if config.store.retention_days is not None:
                tasks.start_soon(enforce_retention, RunTable(database), config.store.retention_days)
        dispatcher = replica.dispatcher if replica else here
        admission = Admission(database, known, executor, dispatcher, tasks)
        await server.start(RunServicer(database, known, admission, following), boards)
        tasks.start_soon(server.keep_reporting_health)
        yield server.address

        await server.stop_serving()
        if replica:
            replica.hand_over()
        await admission.close()
        await executor.drain(config.server.drain_seconds)
        following.close()
        boards.close()


def _tune_gc() -> None:
    """By default the collector walks every run in flight many times over, and frees little."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def _known(config: Config, flows: Mapping[str, pb.Node], models: Models) -> Known:
    return Known(
        kinds={kind: pattern.check for kind, pattern in PATTERNS.items()},
        flows=flows,
        mcp_servers={name: bool(server.require_approval) for name, server in config.mcp.items()},
        default_model=config.default_model,
        model_fault=models.fault,
        is_priced=models.is_priced,
        extra_json_fault=models.extra_json_fault,
        ceilings=from_ceilings(config.server.limits),
    )
