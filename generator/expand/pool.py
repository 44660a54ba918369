"""Pooling's fields and tensors as plain names, as `gemm` and `conv` give theirs."""

import importlib

from . import device
from .expression import Expr
from .extension import Extension
from .window import Strides

null = Expr("null")
input_strides: Strides
output_strides: Strides
asymmetric_padding: Extension
partial_windows: Extension
dilation: Extension
any_power: Extension
indices_of_maxima: Extension


def __getattr__(name: str) -> Expr:
    """The declaration can be imported only once the loader has found the family folders."""
    if name.startswith("__"):
        raise AttributeError(name)
    declared = importlib.import_module("sass_templates.pool.operation").Pool
    fields = {field.name: field for field in declared.__declaration__.fields}
    if name not in (known := {**vars(device), **fields, **vars(declared)}):
        raise AttributeError(f"a pooling has no '{name}'")
    return known[name]  # type: ignore[no-any-return]
