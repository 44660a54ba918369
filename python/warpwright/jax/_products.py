"""Matrix products. Their primitive labels axes as einsum does, so its rules only move labels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from ._call import Array, Aval, arithmetic, bilinear, call, factors, operation, result_type

_Labels: TypeAlias = tuple[int, ...]


class _Plan(NamedTuple):
    """Each label is in two of the three, or in all."""

    a: _Labels
    b: _Labels
    result: _Labels
    arithmetic: str


def matmul(a: Array, b: Array, *, precision: Any = None, dtype: Any = None) -> Array:
    """As jax.numpy.matmul. Sums are float32, and `dtype` is the result's type."""
    a, b = factors(a, b)
    shapes = f"a has the shape {a.shape} and b has {b.shape}"
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"{shapes}, but a's columns must be as many as b's rows")
    try:
        batch = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"{shapes}, but their batch axes must broadcast") from None
    row, term, column = range(len(batch), len(batch) + 3)

    def labelled(array: Array, matrix: _Labels) -> tuple[Array, _Labels]:
        """An axis that broadcasts is dropped, and so becomes more rows or columns of the other."""
        own = range(len(batch) - len(array.shape[:-2]), len(batch))
        dropped = [axis for axis, label in enumerate(own) if array.shape[axis] != batch[label]]
        kept = (label for axis, label in enumerate(own) if axis not in dropped)
        return array.squeeze(dropped), (*kept, *(matrix if array.ndim > 1 else [term]))

    (a, of_a), (b, of_b) = labelled(a, (row, term)), labelled(b, (term, column))
    of_result = tuple(sorted({*of_a, *of_b} - {term}))
    return _multiply(a, b, _Plan(of_a, of_b, of_result, arithmetic(precision)), dtype)


def dot_general(
    lhs: Array,
    rhs: Array,
    dimension_numbers: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """As jax.lax.dot_general, so it can be given to Flax's layers."""
    a, b = factors(lhs, rhs)
    jax.eval_shape(lambda: jax.lax.dot_general(a, b, dimension_numbers))  # For its checks.
    (a_terms, b_terms), (a_batch, b_batch) = dimension_numbers
    shared = dict(zip((*b_terms, *b_batch), map(int, (*a_terms, *a_batch)), strict=True))
    of_a = tuple(range(a.ndim))
    of_b = tuple(shared.get(axis, a.ndim + axis) for axis in range(b.ndim))
    free = (label for label in (*of_a, *of_b) if label not in shared.values())
    plan = _Plan(of_a, of_b, (*map(int, a_batch), *free), arithmetic(precision))
    result = _multiply(a, b, plan, preferred_element_type)
    return result if out_sharding is None else jax.reshard(result, out_sharding)


def _multiply(a: Array, b: Array, plan: _Plan, dtype: Any) -> Array:
    return _product(a, b, plan, result_type(a, dtype)).astype(a.dtype if dtype is None else dtype)


def _extents(a: Aval, b: Aval, plan: _Plan) -> dict[int, int]:
    return dict(zip((*plan.a, *plan.b), (*a.shape, *b.shape), strict=True))


def _shape_of(a: Aval, b: Aval, plan: _Plan) -> list[int]:
    return [_extents(a, b, plan)[label] for label in plan.result]


def _compute(a: Array, b: Array, plan: _Plan, result: Aval) -> Array:
    """XLA copies an array only if no order of its matrix's two axes suits how it lies."""
    extents = _extents(a, b, plan)
    if plan.result and plan.result[-1] not in plan.b and set(plan.b) - set(plan.a):
        a, b, plan = b, a, plan._replace(a=plan.b, b=plan.a)
    batch = [label for label in plan.result if label in plan.a and label in plan.b]
    rows = [label for label in plan.result if label not in plan.b]
    columns = [label for label in plan.result if label not in plan.a]
    terms = [label for label in plan.a if label not in plan.result]
    count, m, n, k = (
        math.prod(extents[label] for label in group) for group in (batch, rows, columns, terms)
    )

    def stored(array: Array, own: _Labels, outer: list[int], inner: list[int]) -> tuple[Array, int]:
        is_transposed = bool(inner) and own[-1] in outer
        order = batch + (inner + outer if is_transposed else outer + inner)
        return array.transpose([own.index(label) for label in order]), is_transposed

    a, transpose_a = stored(a, plan.a, rows, terms)
    b, transpose_b = stored(b, plan.b, terms, columns)
    problem = operation("gemm")._problem(
        {
            **{"m": m, "n": n, "k": k, "transpose_a": transpose_a, "transpose_b": transpose_b},
            **{"batch": count, "stride_a": m * k, "stride_b": k * n, "stride_d": m * n},
            **{"type_a": a.dtype, "type_d": result.dtype},
            "type_compute": plan.arithmetic if a.dtype == jnp.float32 else "f32",
        }
    )
    order = batch + rows + columns
    made = result.update(shape=tuple(extents[label] for label in order))
    (product,) = call("gemm", problem, {"a": a, "b": b}, {"d": made})
    return product.transpose([order.index(label) for label in plan.result])


def _transpose(gradient: Array, other: Array, which: int, plan: _Plan, dtype: Any) -> Array:
    own, others = (plan.b, plan.a) if which else (plan.a, plan.b)
    return _product(gradient, other, plan._replace(a=plan.result, b=others, result=own), dtype)


def _vectorize(
    operands: Sequence[Array], axes: Sequence[int | None], plan: _Plan, dtype: Any
) -> tuple[Array, int]:
    new = max((*plan.a, *plan.b), default=0) + 1
    of_a, of_b = (
        own if axis is None else (*own[:axis], new, *own[axis:])
        for own, axis in zip((plan.a, plan.b), axes, strict=True)
    )
    return _product(*operands, plan._replace(a=of_a, b=of_b, result=(new, *plan.result)), dtype), 0


_product = bilinear("product", _shape_of, _compute, _transpose, _vectorize)
