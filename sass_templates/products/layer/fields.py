"""The members that the operations `linear` and `experts` have in common."""

from generator.expand import Expr, Value, mode, select
from generator.expand.members import Field

# How many elements of k share a scale in the format e4m3_block.
SCALE_BLOCK = 128
# So that a position plus a tile, and the two halves of a gate, fit a kernel's 32-bit integers.
LARGEST = 2**30 - 1


def weight_format() -> Field:
    return mode("plain", "e4m3_block", "int4", "int8", "mxfp4", default="plain")


def activation() -> Field:
    """The activation field. Its values are numbered as GEMM's, which kit::activate expects."""
    return mode("none", "relu", "gelu", "silu", "gelu_exact", default="none")


def gate() -> Field:
    """Where the rows of the gate lie among the weights: the first half, or the even ones."""
    return mode("none", "concatenated", "interleaved", default="none")


def factor_type(weights: Expr, type: Expr) -> Value:
    return select(weights == "e4m3_block", "e4m3", type)
