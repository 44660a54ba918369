"""Scaled dot-product attention. docs/attention.md defines the options."""

from functools import cache
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from ._operation import Operation
from ._types import AnyArray, Stream

Diagonal: TypeAlias = Literal["top_left", "bottom_right"]
Causal: TypeAlias = bool | Diagonal


class Options(TypedDict, total=False):
    window: tuple[int | None, int | None] | None
    window_diagonal: Diagonal | None
    softcap: float | None
    sinks: AnyArray
    mask: AnyArray
    q_offsets: AnyArray
    kv_offsets: AnyArray
    kv_lengths: AnyArray
    page_table: AnyArray


def attention(
    q: AnyArray,
    k: AnyArray,
    v: AnyArray,
    scale: float | None = None,
    causal: Causal = False,
    *,
    return_lse: bool = False,
    out: AnyArray = None,
    stream: Stream = None,
    **options: Unpack[Options],
) -> Any:
    """softmax(scale * q @ k.mT) @ v, for arrays of [batch, heads, length, head_dim].

    `scale` is 1 / sqrt(head_dim) by default. Where the lengths may differ, `causal` must name its
    diagonal. With `return_lse` the result is the output and the float32 log-sum-exp. The options:

    window=(left, right)   the keys seen on either side of a query's own; None has no bound
    window_diagonal        as `causal`, for a window that is not causal
    softcap                scores become softcap * tanh(score / softcap)
    sinks                  a float32 logit for each head, which joins only the denominator
    mask                   True to see a key, or a number to add to its score; it broadcasts
    q_offsets, kv_offsets  int32 [sequences + 1]: where packed sequences start in a batch of 1
    kv_lengths             int32 [batch]: how many of the keys each sequence uses
    page_table             int32 [batch, slots], for k and v of [pages, heads, page_size, head_dim]
    """
    problem = _problem(q, k, v, scale, causal, options)
    return _operation()(**problem, o=out, lse=bool(return_lse), stream=stream)


def attention_gradient(
    q: AnyArray,
    k: AnyArray,
    v: AnyArray,
    o: AnyArray,
    lse: AnyArray,
    o_gradient: AnyArray,
    scale: float | None = None,
    causal: Causal = False,
    *,
    out: tuple[AnyArray, AnyArray, AnyArray] = (None, None, None),
    stream: Stream = None,
    **options: Unpack[Options],
) -> Any:
    """The gradients of q, k and v, and then of the sinks if there are any.

    `o` and `lse` are what attention() returned for the same arguments.
    """
    problem = _problem(q, k, v, scale, causal, options) | {"pass": "backward"}
    dq, dk, dv = out
    saved = {"saved_o": o, "saved_lse": lse, "o_gradient": o_gradient}
    return _operation()(**problem, **saved, dq=dq, dk=dk, dv=dv, stream=stream)


def has_equal_sequences(options: Options) -> bool:
    """Whether one array packs both queries and keys, so that the two diagonals are one."""
    offsets = options.get("q_offsets")
    is_shared = offsets is not None and offsets is options.get("kv_offsets")
    return is_shared and options.get("kv_lengths") is None


@cache
def _operation() -> Operation:
    return Operation("attention")


def _problem(
    q: AnyArray, k: AnyArray, v: AnyArray, scale: float | None, causal: Causal, options: Options
) -> dict[str, Any]:
    """The operation's keywords. It finds the heads, the queries and the strides for itself."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"attention has no option '{min(unknown)}'")
    problem: dict[str, Any] = {"q": q, "k": k, "v": v, "scale": scale, **options}
    problem |= _sizes(q, k, options)

    named = "top_left" if has_equal_sequences(options) else None
    problem["causal"] = causal if isinstance(causal, str) else causal and (named or "equal_lengths")
    problem["diagonal"] = problem.pop("window_diagonal", None) or (None if causal else named)
    window = problem.pop("window", None)
    if window is not None:
        if not isinstance(window, tuple | list) or len(window) != 2:
            raise TypeError(f"window is {window!r}, but it must be a pair (left, right)")
        problem["window_left"], problem["window_right"] = window
    if (softcap := options.get("softcap")) is not None:
        if not 1e-30 <= softcap <= 1e30:  # Kernels divide by it in float32.
            raise ValueError(f"softcap is {softcap}, but it must be from 1e-30 to 1e30, or None")
        problem["has_softcap"] = True
    if (mask := options.get("mask")) is not None:
        problem["mask"] = _with_four_axes(mask)
    return problem


def _with_four_axes(mask: AnyArray) -> AnyArray:
    """A last axis that was expanded shrinks to one key again, since its stride must be 1."""
    if not hasattr(mask, "ndim"):
        raise TypeError(f"mask is a {type(mask).__name__}, but it must be an array")
    if mask.ndim < 4:
        mask = mask[(None,) * (4 - mask.ndim)]
    strides = mask.stride() if hasattr(mask, "stride") else getattr(mask, "strides", None)
    return mask[..., :1] if strides and strides[-1] == 0 else mask


def _sizes(q: AnyArray, k: AnyArray, options: Options) -> dict[str, int]:
    """Which array gives these depends on how the sequences are stored."""
    entries = _shape("q", q, "batch, heads, q_len, head_dim")[0]
    pages, _, rows, _ = _shape("k", k, "batch, kv_heads, kv_len, head_dim")
    sizes = {"batch": entries, "kv_len": rows}
    if (offsets := options.get("q_offsets")) is not None:
        sizes["batch"] = _shape("q_offsets", offsets, "sequences + 1")[0] - 1
    if (table := options.get("page_table")) is not None:
        slots = _shape("page_table", table, "batch, slots")[1]
        sizes |= {"pages": pages, "page_size": rows, "kv_len": slots * rows}
    return sizes


def _shape(name: str, array: AnyArray, axes: str) -> tuple[int, ...]:
    if not hasattr(array, "shape"):
        raise TypeError(f"{name} is a {type(array).__name__}, but it must be an array")
    if len(array.shape) != axes.count(",") + 1:
        raise ValueError(f"{name} has the shape {tuple(array.shape)}, but its axes are [{axes}]")
    return tuple(array.shape)
