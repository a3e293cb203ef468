"""What tokens cost, at one time and in one service tier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from senate import v1 as pb
from senate.config import Price


class Rates(NamedTuple):
    """US dollars per token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    reasoning: float


@dataclass(frozen=True, slots=True)
class Tariff:
    # Rising. A call pays for all its tokens at the last threshold that its input passes.
    steps: Sequence[tuple[int, Rates]]
    # US dollars for each call, whatever its size.
    fee: float = 0

    @staticmethod
    def from_price(price: Price) -> "Tariff":
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        per_million = price.input, price.output, read, write, price.output
        return Tariff([(0, Rates(*(dollars / 1e6 for dollars in per_million)))])

    def times(self, factor: float) -> "Tariff":
        steps = [(above, Rates(*(rate * factor for rate in rates))) for above, rates in self.steps]
        return Tariff(steps, self.fee)

    def cost(self, usage: pb.Usage) -> float:
        rates = self._reached(usage.input_tokens)[-1]
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            (self.fee if usage.input_tokens else 0)
            + max(usage.input_tokens - read - written, 0) * rates.input
            + read * rates.cache_read
            + written * rates.cache_write
            + max(usage.output_tokens - usage.reasoning_tokens, 0) * rates.output
            + usage.reasoning_tokens * rates.reasoning
        )

    def most(self, usage: pb.Usage) -> float:
        """The highest cost of a call that stays within these tokens."""
        return self.fee + max(
            usage.input_tokens * max(rates.input, rates.cache_read, rates.cache_write)
            + usage.output_tokens * max(rates.output, rates.reasoning)
            for rates in self._reached(usage.input_tokens)
        )

    def _reached(self, input_tokens: int) -> list[Rates]:
        return [rates for above, rates in self.steps if input_tokens > above] or [self.steps[0][1]]


class Listing(NamedTuple):
    """One model's entry in a price list."""

    # The tariff of a service tier at a time. The default tier has one; another may have none.
    tariff: Callable[[str, datetime], Tariff | None]
    context_tokens: int | None = None

    @staticmethod
    def from_price(price: Price) -> "Listing":
        tariff = Tariff.from_price(price)
        return Listing(lambda tier, _: tariff if tier == "default" else None)


FREE = Listing.from_price(Price(input=0, output=0))
