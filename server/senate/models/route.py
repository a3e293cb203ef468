"""Calls one model: each try reserved, paced, sent, priced and settled."""

import time
from asyncio import CancelledError, sleep

from senate import v1 as pb
from senate.errors import NodeError
from senate.models.assembly import Assembly
from senate.models.call import Meter, Prompt, Reply
from senate.models.connection import Connection
from senate.models.estimates import likely_input, most_input
from senate.models.failures import BrokenReplyError, ProviderError
from senate.models.pacing import Lane
from senate.models.retries import Retries, refused_feature
from senate.models.seam import Feature, Request, Transport
from senate.models.watchdog import Watch, Watchdog

# Stands in for `max_tokens` against tokens_per_minute, until the call reports its usage.
_LIKELY_OUTPUT_TOKENS = 500
_MOST_SCHEMAS_REMEMBERED = 64


class Route:
    def __init__(self, connection: Connection, model: str) -> None:
        self.name = f"{connection.endpoint.name}/{model}"
        self.facts = connection.endpoint.facts(model)
        self._model = model
        self._connection = connection
        self._settings = connection.endpoint.settings
        self._lane = Lane()
        self._watchdog = Watchdog()
        # What the server has refused, by output schema: one odd schema says nothing of the rest.
        self._refused: dict[int, frozenset[Feature]] = {}

    async def call(self, prompt: Prompt, meter: Meter, *, has_fallback: bool) -> Reply | NodeError:
        """Returns the error once this model has failed for good. Only the meter's are raised."""
        avoid = self._refused.get(hash(prompt.output_schema), frozenset())
        request = Request(self.name, self._model, self.facts, prompt, prompt.stream, avoid)
        retries = Retries(self._settings, self._lane.throttle, has_fallback=has_fallback)
        expected = likely_input(prompt)
        most = self._most(prompt) if meter.capped else self._priced(_likely(expected))
        expected += prompt.max_tokens or _LIKELY_OUTPUT_TOKENS
        with self._lane:
            while True:
                await meter.reserve(self.name, most)
                used, outcome, seconds = await self._try(request, meter, expected, retries.refusals)
                if isinstance(outcome, Reply):
                    meter.settle(used, outcome)
                    if request.avoid is not avoid:
                        self._remember(request)
                    return outcome
                wait: float | None = 0
                if feature := refused_feature(request, outcome):
                    request.avoid = {*request.avoid, feature}
                else:
                    wait = retries.wait(outcome)
                    request.stream |= retries.should_stream(outcome, seconds)
                error = self._connection.explain(self.name, outcome)
                meter.settle(used, error, again=has_fallback or wait is not None)
                if wait is None:
                    return error
                await (self._lane.sit_out(wait) if retries.may_return_early else sleep(wait))

    async def _try(
        self, request: Request, meter: Meter, expected_tokens: int, refusals: int
    ) -> tuple[pb.Usage, Reply | ProviderError, float]:
        """Also returns the seconds since it was sent. It settles the meter only if it raises."""
        pacer = self._connection.pacer
        slot = assembly = failure = None
        used, sent = pb.Usage(), time.monotonic()
        try:
            transport = await self._connection.transport()
            await transport.prepare(self._model)
            slot = await pacer.acquire(self._lane, request.prompt.owner, expected_tokens)
            slot.ticket.refusals = refusals
            await meter.start()
            assembly, sent = Assembly(request, meter), time.monotonic()
            await self._send(transport, request, assembly)
            reply = assembly.reply()
            used = self._priced(assembly.usage())
            return used, reply, 0
        except ProviderError as error:
            failure = error
            if assembly:
                used = self._priced(assembly.usage(declined=error.declined))
            return used, error, time.monotonic() - sent
        except BaseException as error:
            if assembly:
                used = self._priced(assembly.usage())
            meter.settle(used, _interruption(error))
            raise
        finally:
            if slot:
                answered = assembly is not None and assembly.finish is not None
                tokens = used.input_tokens + used.output_tokens
                pacer.release(slot, tokens, answered=answered, failure=failure)

    async def _send(self, transport: Transport, request: Request, assembly: Assembly) -> None:
        key = "idle_timeout_seconds" if request.stream else "reply_timeout_seconds"
        try:
            with Watch(self._watchdog, assembly, getattr(self._settings, key), key):
                await transport.send(request, assembly.add)
        except BrokenReplyError:
            if assembly.finish is None:
                raise

    def _most(self, prompt: Prompt) -> pb.Usage:
        most = pb.Usage(
            input_tokens=most_input(prompt, self.facts.context_tokens),
            output_tokens=prompt.max_tokens or 0,
            model_calls=1,
            estimated=True,
        )
        if self.facts.tariff:
            most.cost_usd = self.facts.tariff.most(most)
        return most

    def _priced(self, usage: pb.Usage) -> pb.Usage:
        if self.facts.tariff:
            usage.cost_usd = self.facts.tariff.cost(usage)
        return usage

    def _remember(self, request: Request) -> None:
        if len(self._refused) >= _MOST_SCHEMAS_REMEMBERED:
            self._refused.clear()
        self._refused[hash(request.prompt.output_schema)] = frozenset(request.avoid)


def _likely(input_tokens: int) -> pb.Usage:
    return pb.Usage(input_tokens=input_tokens, model_calls=1, estimated=True)


def _interruption(error: BaseException) -> NodeError:
    if isinstance(error, NodeError):
        return error
    if isinstance(error, CancelledError):
        return NodeError(pb.ERROR_REASON_CANCELLED, "the model call was cancelled")
    return NodeError(pb.ERROR_REASON_INTERNAL, f"the model call met a {type(error).__name__}")
