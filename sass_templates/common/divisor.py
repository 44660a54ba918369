"""The host's half of divisor.cuh."""

from typing import Literal

from generator.expand import Argument, Value, u32, u64
from generator.expand.expression import expression


def divisor(value: Value, bits: Literal[32, 64] = 32) -> dict[str, Argument]:
    """The members of a kit::Divisor whose dividends have `bits`."""
    inverse = (2 ** (bits - 1) - 1) // expression(value)
    return {"value": u32(value), "inverse": u64(inverse) if bits == 64 else u32(inverse)}
