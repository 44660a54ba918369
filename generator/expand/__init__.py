"""Expands a spec into kernel sources and a catalog. Families import what they need from here."""

from . import conv, device, gemm, pool
from .arguments import Argument, Arguments, f32, i32, i64, im2col_map, ptr, tensor_map, u32, u64
from .chip import Chip
from .constants import CONSTANTS, ELEMENT_TYPES
from .epilogue import Epilogue
from .expression import (
    Expr,
    Knob,
    Value,
    Workspace,
    all_of,
    any_of,
    ceil_div,
    ceil_log2,
    define,
    gcd,
    maximum,
    minimum,
    one_of,
    round_up,
    select,
    size_of,
)
from .extension import Extension
from .family import Family, IllegalCombination, Kernel, Step, Variant, reject_unless
from .members import (
    derived,
    element_type,
    extent,
    extents,
    flag,
    indices,
    mode,
    offsets,
    reads,
    scalar,
    updates,
    writes,
)
from .operation import Operation

null = Expr("null")

__all__ = [
    "CONSTANTS", "ELEMENT_TYPES", "Argument", "Arguments", "Chip", "Epilogue", "Expr",
    "Extension", "Family", "IllegalCombination", "Kernel", "Knob", "Operation", "Step", "Value",
    "Variant", "Workspace",
    "all_of", "any_of", "ceil_div", "ceil_log2", "conv", "define", "derived", "device",
    "element_type", "extent", "extents", "f32", "flag", "gcd", "gemm", "i32", "i64", "im2col_map",
    "indices", "maximum", "minimum", "mode", "null", "offsets", "one_of", "pool", "ptr", "reads",
    "reject_unless", "round_up", "scalar", "select", "size_of", "tensor_map", "u32", "u64",
    "updates", "writes",
]  # fmt: skip
