"""Attention, with its gradient."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from .. import _attention
from .._attention import Causal, Options
from .._layouts import Shape
from ._call import Array, call, operation, result_like, varying_alike

_Arrays: TypeAlias = dict[str, Array]

# These are stored with their heads on the caller's axis.
_WITH_HEADS = ("q", "k", "v", "o", "saved_o", "o_gradient", "dq", "dk", "dv")
# With any of these, vmap's axis is not simply more of the batch.
_UNBATCHED = {"q_offsets", "kv_offsets", "page_table", "sinks"}
_RESULTS = {"o": "q", "dq": "q", "dk": "k", "dv": "v", "dsinks": "sinks"}  # And what each is like.


class _Plan(NamedTuple):
    settings: tuple[tuple[str, Any], ...]  # The operation's keywords that are no arrays.
    heads_axis: int

    def with_settings(self, **changes: Any) -> "_Plan":
        return self._replace(settings=tuple((dict(self.settings) | changes).items()))


def attention(
    q: Array,
    k: Array,
    v: Array,
    scale: float | None = None,
    causal: Causal = False,
    *,
    heads_axis: Literal[1, 2] = 1,
    **options: Unpack[Options],
) -> Array:
    """As warpwright.attention(), with gradients for q, k, v and the sinks.

    With `heads_axis=2`, q, k, v and the result are [batch, length, heads, head_dim], as in
    jax.nn.dot_product_attention.
    """
    if heads_axis not in (1, 2):
        raise ValueError(f"heads_axis is {heads_axis!r}, but it must be 1 or 2")
    seen = (jax.ShapeDtypeStruct(_swapped(each.shape, heads_axis), each.dtype) for each in (q, k))
    keywords = _attention._problem(next(seen), next(seen), v, scale, causal, options)
    keywords |= {"q": q, "k": k}
    given = {name: value for name, value in keywords.items() if value is not None}
    tensors = operation("attention")._tensors
    arrays = {name: jnp.asarray(value) for name, value in given.items() if name in tensors}
    if "sinks" in arrays:
        arrays["sinks"] = arrays["sinks"].astype(jnp.float32)
    settings = {name: value for name, value in given.items() if name not in tensors}
    for name, value in settings.items():
        if isinstance(value, jax.core.Tracer):
            raise TypeError(f"{name} is traced, but it must be a constant; make it static")
    settings |= {name: float(settings[name]) for name in ("scale", "softcap") if name in settings}
    arrays = dict(zip(arrays, varying_alike(*arrays.values()), strict=True))
    return _attend(_Plan(tuple(settings.items()), heads_axis), arrays)


def _swapped(values: Shape, heads_axis: int) -> Shape:
    is_swapped = heads_axis == 2 and len(values) == 4
    return (values[0], values[2], values[1], values[3]) if is_swapped else tuple(values)


@partial(jax.jit, static_argnums=0)
def _run(plan: _Plan, arrays: _Arrays) -> _Arrays:
    if arrays.keys() & _UNBATCHED:
        return _launch(plan, arrays)
    mappable = custom_vmap(partial(_launch, plan))
    mappable.def_vmap(partial(_vectorize, plan))
    return dict(mappable(arrays))


def _vectorize(
    plan: _Plan, count: int, are_mapped: list[dict[str, bool]], arrays: _Arrays
) -> tuple[_Arrays, dict[str, bool]]:
    (is_mapped,), batch = are_mapped, dict(plan.settings)["batch"]

    def folded(name: str, array: Array) -> Array:
        if name == "mask" and not is_mapped[name] and len(array) == 1:
            return array
        rest = array.shape[1 + is_mapped[name] :]
        return jnp.broadcast_to(array, (count, batch, *rest)).reshape(count * batch, *rest)

    arrays = {name: folded(name, array) for name, array in arrays.items()}
    results = _run(plan.with_settings(batch=count * batch), arrays)
    unfolded = {name: each.reshape(count, batch, *each.shape[1:]) for name, each in results.items()}
    return unfolded, dict.fromkeys(unfolded, True)


def _launch(plan: _Plan, arrays: _Arrays) -> _Arrays:
    declared, settings = operation("attention"), dict(plan.settings)
    types = {name: jax.typeof(array) for name, array in arrays.items()}
    is_backward = "o_gradient" in arrays
    outputs = {
        name: result_like(types["q"], types[like].shape, types[like].dtype)
        for name, like in _RESULTS.items()
        if like in arrays and (name != "o") == is_backward
    }
    if settings.pop("lse", False):
        rows = _swapped(types["q"].shape, plan.heads_axis)[:3]
        outputs["lse"] = result_like(types["q"], rows, jnp.float32)

    def form(name: str, shape: Shape, dtype: str) -> tuple[str, Shape, Shape]:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        heads_axis = plan.heads_axis if name in _WITH_HEADS else 1
        return dtype, _swapped(shape, heads_axis), _swapped(strides, heads_axis)

    scalars = {name: settings.pop(name) for name in declared._scalars if name in settings}
    problem, _ = declared._solved(
        tuple((n, form(n, each.shape, each.dtype.name)) for n, each in (types | outputs).items()),
        tuple(declared._setting(name, value) for name, value in settings.items()),
    )
    return dict(zip(outputs, call("attention", problem, arrays, outputs, scalars), strict=True))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(plan: _Plan, arrays: _Arrays) -> Array:
    return _run(plan, arrays)["o"]


def _attend_and_remember(plan: _Plan, given: Mapping[str, Any]) -> tuple[Array, _Arrays]:
    if "mask" in given and given["mask"].perturbed:
        raise NotImplementedError("attention gives the mask no gradient; use lax.stop_gradient")
    arrays = {name: each.value for name, each in given.items()}
    results = _run(plan.with_settings(lse=True), arrays)
    return results["o"], arrays | {"saved_o": results["o"], "saved_lse": results["lse"]}


def _find_gradients(plan: _Plan, saved: _Arrays, gradient: Array) -> tuple[_Arrays]:
    found = {}
    if not isinstance(gradient, jax.custom_derivatives.SymbolicZero):
        found = _run(plan.with_settings(pass_="backward"), saved | {"o_gradient": gradient})
    return ({name: found.get(f"d{name}") for name in saved if not name.startswith("saved_")},)


_attend.defvjp(_attend_and_remember, _find_gradients, symbolic_zeros=True)
