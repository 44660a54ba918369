"""What the arguments of several functions may be."""

from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from . import _native

# An array with DLPack or the CUDA array interface. A result is of the first argument's library.
AnyArray: TypeAlias = Any
ArrayT = TypeVar("ArrayT")
DType: TypeAlias = Any  # NumPy's, PyTorch's, or a name such as "bfloat16" or "bf16".
Stream: TypeAlias = Any  # PyTorch's, CuPy's, anything with __cuda_stream__, or a CUstream's value.
Activation: TypeAlias = Literal["relu", "gelu", "gelu_exact", "silu"] | None
Precision: TypeAlias = Literal["tf32", "f32_split"] | None

SHORT_NAMES = _native.SHORT_NAMES  # From NumPy's names to ours.
_LONG_NAMES = {short: long for long, short in SHORT_NAMES.items()}


def dtype_name(dtype: DType) -> str:
    if isinstance(dtype, str):
        return _LONG_NAMES.get(dtype, dtype)
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    described = np.dtype(dtype)
    return str(described.name if described.isnative else described.str)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError(f"NumPy has no {name} without the package ml_dtypes") from None
        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name)
