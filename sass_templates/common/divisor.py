"""The host's half of divisor.cuh."""

from typing import Literal

from generator.expand import Argument, Expr, u32, u64


def divisor(name: str, value: Expr, bits: Literal[32, 64] = 32) -> dict[str, Argument]:
    """The arguments `name` and `name`_inverse, for a kit::Divisor whose dividends have `bits`."""
    inverse = (2 ** (bits - 1) - 1) // value
    return {name: u32(value), f"{name}_inverse": u64(inverse) if bits == 64 else u32(inverse)}
