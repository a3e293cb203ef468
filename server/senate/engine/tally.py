"""Usage that adds up to the same bill in any order."""

import msgspec

from senate import v1 as pb

PICO = 10**12


class Tally(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    # Whole numbers, because a sum of floats depends on its order.
    picodollars: int = 0
    unpriced: bool = False
    estimated: bool = False

    @classmethod
    def of(cls, usage: pb.Usage) -> "Tally":
        return cls(
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.reasoning_tokens,
            usage.model_calls,
            usage.tool_calls,
            round(usage.cost_usd * PICO),
            usage.model_calls > 0 and not usage.HasField("cost_usd"),
            usage.estimated,
        )

    def add(self, other: "Tally") -> None:
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cache_read_tokens += other.cache_read_tokens
        self.cache_write_tokens += other.cache_write_tokens
        self.reasoning_tokens += other.reasoning_tokens
        self.model_calls += other.model_calls
        self.tool_calls += other.tool_calls
        self.picodollars += other.picodollars
        self.unpriced |= other.unpriced
        self.estimated |= other.estimated

    def write(self, usage: pb.Usage) -> None:
        """Replace what the message holds."""
        usage.Clear()
        usage.input_tokens, usage.output_tokens = self.input_tokens, self.output_tokens
        usage.cache_read_tokens = self.cache_read_tokens
        usage.cache_write_tokens = self.cache_write_tokens
        usage.reasoning_tokens = self.reasoning_tokens
        usage.model_calls, usage.tool_calls = self.model_calls, self.tool_calls
        usage.estimated = self.estimated
        if not self.unpriced:
            usage.cost_usd = self.picodollars / PICO

    def to_usage(self) -> pb.Usage:
        self.write(usage := pb.Usage())
        return usage
