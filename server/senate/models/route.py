"""Calls one model: each try adapted, reserved, paced, sent, priced and settled."""

import dataclasses
import functools
import time
from asyncio import CancelledError, sleep
from typing import Any

from senate import v1 as pb
from senate.errors import NodeError
from senate.lazy import with_imports
from senate.models.adaptation import adapt
from senate.models.assembly import Assembly
from senate.models.call import Meter, Prompt, Reply
from senate.models.connection import Connection
from senate.models.estimates import likely_input, most_input
from senate.models.failures import BrokenReplyError, ProviderError
from senate.models.pacing import Lane
from senate.models.prices.pricing import Pricing
from senate.models.refusals import Lessons
from senate.models.retries import Retries
from senate.models.seam import Request, Transport
from senate.models.watchdog import Watch, Watchdog

# Stands in for `max_tokens` against tokens_per_minute, until the call reports its usage.
_LIKELY_OUTPUT_TOKENS = 500


class Route:
    """One model of one provider, with what its refusals have taught so far."""

    def __init__(self, connection: Connection, model: str) -> None:
        self.name = f"{connection.endpoint.name}/{model}"
        self.profile = connection.endpoint.profile(model)
        self._model = model
        self._connection = connection
        self._settings = connection.endpoint.settings
        self._lane = Lane()
        self._watchdog = Watchdog()

    @functools.cached_property
    def pricing(self) -> Pricing:
        """Raises `NotImportedError` until its price list is loaded."""
        endpoint = self._connection.endpoint
        return Pricing(endpoint, self._model, endpoint.profile(self._model))

    async def call(self, prompt: Prompt, meter: Meter, *, has_fallback: bool) -> Reply | NodeError:
        """Returns the error once this model has failed for good. Only the meter's are raised."""
        await with_imports(lambda: self.pricing.has_price() if meter.capped else self.pricing)
        lessons = Lessons(self.profile)
        retries = Retries(self._settings, self._lane.throttle, has_fallback=has_fallback)
        stream = prompt.stream
        with self._lane:
            while True:
                profile = lessons.profile
                streams = stream and "stream" not in profile.lacks
                request = Request(self.name, self._model, profile, adapt(prompt, profile), streams)
                expected = likely_input(prompt)
                await meter.reserve(self.name, self._most(request.prompt, expected, meter))
                expected += prompt.max_tokens or _LIKELY_OUTPUT_TOKENS
                used, outcome, seconds = await self._try(request, meter, expected, retries.refusals)
                if isinstance(outcome, Reply):
                    meter.settle(used, outcome)
                    self._remember(lessons.lasting)
                    return outcome
                wait: float | None = 0
                if not lessons.learn(request, outcome):
                    wait = retries.wait(outcome)
                    stream |= retries.should_stream(outcome, seconds)
                    prompt = retries.next_prompt(prompt, outcome)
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
            used = self._used(request, assembly)
            return used, reply, 0
        except ProviderError as error:
            failure = error
            if assembly:
                used = self._used(request, assembly, declined=error.declined)
            return used, error, time.monotonic() - sent
        except BaseException as error:
            if assembly:
                used = self._used(request, assembly)
            meter.settle(used, _interruption(error))
            raise
        finally:
            if slot:
                answered = assembly is not None and assembly.finish is not None
                tokens = used.input_tokens + used.output_tokens
                pacer.release(slot, tokens, answered=answered, failure=failure)

    async def _send(self, transport: Transport, request: Request, assembly: Assembly) -> None:
        # A call at the flex tier may wait in the provider's queue, and is silent until it starts.
        shows_progress = request.stream and request.prompt.service_tier != "flex"
        key = "idle_timeout_seconds" if shows_progress else "reply_timeout_seconds"
        try:
            with Watch(self._watchdog, assembly, getattr(self._settings, key), key):
                await transport.send(request, assembly.add)
        except BrokenReplyError:
            if assembly.finish is None:
                raise

    def _most(self, prompt: Prompt, likely_tokens: int, meter: Meter) -> pb.Usage:
        """What to reserve: a bound where a limit needs one, and else a plain estimate."""
        usage = pb.Usage(input_tokens=likely_tokens, model_calls=1, estimated=True)
        if not meter.capped:
            return self.pricing.add_cost(usage, prompt.service_tier, None)
        usage.input_tokens = most_input(prompt, self.pricing.context_tokens)
        usage.output_tokens = prompt.max_tokens or 0
        return self.pricing.add_most(usage, prompt.service_tier)

    def _used(self, request: Request, assembly: Assembly, *, declined: bool = False) -> pb.Usage:
        usage = assembly.usage(declined=declined)
        return self.pricing.add_cost(usage, request.prompt.service_tier, assembly.billing)

    def _remember(self, changes: dict[str, Any]) -> None:
        if changes:
            self.profile = dataclasses.replace(self.profile, **changes)


def _interruption(error: BaseException) -> NodeError:
    if isinstance(error, NodeError):
        return error
    if isinstance(error, CancelledError):
        return NodeError(pb.ERROR_REASON_CANCELLED, "the model call was cancelled")
    return NodeError(pb.ERROR_REASON_INTERNAL, f"the model call met a {type(error).__name__}")
