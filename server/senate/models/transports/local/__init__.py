"""Models that run on this machine, on mistral.rs.

Each model has a worker process of its own, because mistral.rs holds Python's lock while it loads
weights, which would pause every other call. `process` is the server's side of a worker, and
`protocol` is what the two say to each other. The other modules run only in the worker.
"""

import json

import anyio

from senate import v1 as pb
from senate.models.failures import ProviderError
from senate.models.providers import Endpoint
from senate.models.seam import Emit, Request, Transport
from senate.models.transports.local.process import Worker
from senate.models.transports.local.protocol import Job
from senate.models.wire.chat_request import chat_messages, chat_tool
from senate.models.wire.schemas import system_with_schema


class LocalTransport:
    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._starting = anyio.Lock()

    async def prepare(self, model: str) -> None:
        await self._loaded(model)

    async def send(self, request: Request, emit: Emit) -> None:
        if request.prompt.attachments:
            raise ProviderError(
                pb.ERROR_REASON_PROVIDER_REJECTED,
                "local models read only text",
                "Use a hosted model for attachments.",
                declined=True,
            )
        # The worker may have died while this call waited for its turn.
        worker = await self._loaded(request.model)
        await worker.run(_to_job(request), emit)

    async def close(self) -> None:
        while self._workers:
            await self._workers.popitem()[1].stop()

    async def _loaded(self, model: str) -> Worker:
        async with self._starting:
            worker = self._workers.get(model)
            if worker is None or worker.has_failed:
                worker = self._workers[model] = await Worker.start(model)
        await worker.wait_until_loaded()
        return worker


def _to_job(request: Request) -> Job:
    prompt = request.prompt
    # A grammar only forbids tokens. The model must also read the schema to know what is wanted.
    system = system_with_schema(prompt) if prompt.output_schema else prompt.system
    return Job(
        messages=chat_messages(request, system),
        tools=[chat_tool(tool) for tool in prompt.tools],
        # A model that is held to the schema from its first token could never call a tool.
        schema="" if prompt.tools else prompt.output_schema,
        max_tokens=prompt.max_tokens,
        temperature=prompt.temperature,
        reasoning_effort=prompt.reasoning_effort,
        sampling=json.loads(prompt.extra_json or "{}"),
    )


def connect(endpoint: Endpoint) -> Transport:
    return LocalTransport()
