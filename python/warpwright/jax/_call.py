"""An operation as a call in XLA's program, which python/native/xla.cpp serves."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec

from .. import _native
from .._operation import Operation

Array: TypeAlias = Any
Aval: TypeAlias = Any  # An array's type, as jax.typeof() gives it.

_TARGET = "warpwright"
_FLOATS = ("float32", "float16", "bfloat16")

jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(True), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(False), platform="CUDA")

operation = cache(Operation)


def call(
    name: str,
    problem: _native.Problem,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Aval],
    scalars: Mapping[str, float] | None = None,
) -> list[Array]:
    """The arrays are dense, and go by the operation's names for its tensors."""
    device = 0 if _native.is_emulator() else jax.local_devices()[0].local_hardware_id or 0
    # XLA plans all memory ahead, so the workspace is one more result.
    size = problem.workspace_bytes(device) + _native.WORKSPACE_ALIGNMENT
    results = [*outputs.values(), jax.ShapeDtypeStruct((size,), np.uint8)]
    places = {tensor: place for group in (inputs, outputs) for place, tensor in enumerate(group)}
    *arrays, _ = jax.ffi.ffi_call(_TARGET, results, vmap_method="sequential")(
        *inputs.values(),
        operation=name,
        fields={field: np.int64(value) for field, value in problem.given.items()},
        scalars={scalar: np.float32(value) for scalar, value in (scalars or {}).items()},
        tensors={tensor: np.int64(place) for tensor, place in places.items()},
    )
    return list(arrays)


def result_like(operand: Aval, shape: Sequence[int], dtype: Any) -> Aval:
    """Inside shard_map, it varies over the same axes of the mesh as the operand."""
    whole = operand.sharding.update(spec=PartitionSpec())
    return operand.update(shape=tuple(shape), dtype=dtype, weak_type=False, sharding=whole)


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside shard_map, this makes the gradient of an array that devices share add up over them."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = [tuple(frozenset().union(*axes) - own) for own in axes]
    pairs = zip(arrays, missing, strict=True)
    return [jax.lax.pcast(array, more, to="varying") if more else array for array, more in pairs]


def factors(first: Array, second: Array) -> list[Array]:
    """In their common type."""
    dtype = jnp.result_type(first, second)
    if dtype.name not in _FLOATS:
        raise TypeError(
            f"the operands have the types {jnp.result_type(first)} and {jnp.result_type(second)}, "
            f"but their common type must be one of {', '.join(_FLOATS)}"
        )
    return varying_alike(jnp.asarray(first, dtype), jnp.asarray(second, dtype))


def arithmetic(precision: Any) -> str:
    """How float32 is multiplied, for one of our precisions, or one or two of JAX's."""
    if precision in ("tf32", "f32_split"):
        return str(precision)
    wishes = precision if isinstance(precision, tuple | list) else [precision]
    try:
        levels = [jax.lax.Precision("highest" if each is None else each) for each in wishes]
    except ValueError:
        raise ValueError(
            f"precision is {precision!r}, but it must be None, 'tf32', 'f32_split' "
            "or a jax.lax.Precision"
        ) from None
    return "f32" if jax.lax.Precision.HIGHEST in levels else "tf32"


def result_type(operand: Array, wanted: Any) -> Any:
    """What the kernel stores. Any other type that is wanted is made from float32."""
    return operand.dtype if wanted is None or wanted == operand.dtype else np.dtype(np.float32)


def bilinear(
    name: str,
    shape_of: Callable[..., Sequence[int]],
    compute: Callable[..., Array],
    transpose: Callable[..., Array],
    vectorize: Callable[..., tuple[Array, int]],
) -> Callable[..., Array]:
    """A primitive of (first, second, plan, dtype). `plan` is hashable, and says all but the type.

    shape_of(first, second, plan) gives the result's shape.
    compute(first, second, plan, result) gives the result, whose type it is told.
    transpose(gradient, other, which, plan, dtype) gives the gradient of operand 0 or 1.
    vectorize(operands, axes, plan, dtype) gives the result under vmap, and its mapped axis.

    Both rules use the primitive again, so derivatives of any order and vmap nest freely.
    """

    def describe(first: Aval, second: Aval, *, plan: Any, dtype: Any) -> Aval:
        return result_like(first, shape_of(first, second, plan), dtype)

    def run(first: Array, second: Array, *, plan: Any, dtype: Any) -> Array:
        result = describe(jax.typeof(first), jax.typeof(second), plan=plan, dtype=dtype)
        if 0 in (first.size, second.size, result.size):
            return jnp.zeros(result.shape, dtype)
        return compute(first, second, plan, result)

    def gradient_of(which: int) -> Callable[..., Array]:
        def rule(gradient: Array, *operands: Array, plan: Any, dtype: Any) -> Array:
            other = operands[1 - which]
            stored = result_type(gradient, other.dtype)
            return transpose(gradient, other.astype(dtype), which, plan, stored).astype(other.dtype)

        return rule

    primitive = Primitive(f"warpwright_{name}")
    primitive.def_abstract_eval(describe)
    primitive.def_impl(jax.jit(run, static_argnames=("plan", "dtype")))
    mlir.register_lowering(primitive, mlir.lower_fun(run, multiple_results=False))
    ad.defbilinear(primitive, gradient_of(0), gradient_of(1))
    batching.primitive_batchers[primitive] = vectorize
    return lambda first, second, plan, dtype: primitive.bind(first, second, plan=plan, dtype=dtype)
