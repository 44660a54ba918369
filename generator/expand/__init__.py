"""Expands a spec into kernel sources and a catalog. Families import what they need from here."""

from . import conv, gemm, pool
from .arguments import Argument, f32, i32, i64, im2col_map, ptr, tensor_map, u32, u64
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
    maximum,
    minimum,
    one_of,
    round_up,
    select,
    size_of,
)
from .family import Family, IllegalCombination, Kernel, Step, Variant, reject_unless

__all__ = [
    "Argument", "Epilogue", "Expr", "Family", "IllegalCombination", "Kernel", "Knob", "Step",
    "Value", "Variant", "Workspace", "all_of", "any_of", "ceil_div", "ceil_log2", "conv", "define",
    "f32", "gemm", "i32", "i64", "im2col_map", "maximum", "minimum", "one_of", "pool", "ptr",
    "reject_unless", "round_up", "select", "size_of", "tensor_map", "u32", "u64",
]  # fmt: skip
