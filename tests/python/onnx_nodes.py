"""ONNX's operators, each as the call that a user would make. NumPy only gives other views."""

from functools import partial

import numpy as np

import warpwright as ww


class InexpressibleError(Exception):
    """The package has no arguments for this node."""


def _padding(auto_pad, pads):
    if auto_pad != "NOTSET":
        return {"VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}[auto_pad]
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)) or 0


def conv(
    x, w, bias=None, *, auto_pad="NOTSET", pads=(), strides=1, dilations=1, group=1, kernel_shape=()
):
    padding = _padding(auto_pad, pads)
    return ww.conv(x, w, bias, stride=strides, padding=padding, dilation=dilations, groups=group)


def conv_transpose(
    y, w, bias=None, *, auto_pad="NOTSET", pads=(), strides=1, dilations=1, group=1,
    kernel_shape=(), output_padding=0, output_shape=None,
):  # fmt: skip
    image, window, padding = np.array(y.shape[2:]), np.array(w.shape[2:]), _padding(auto_pad, pads)
    if output_shape is None and auto_pad.startswith("SAME"):
        output_shape = image * strides
    elif output_shape is None:
        spanned = (image - 1) * strides + (window - 1) * dilations + 1
        output_shape = spanned + output_padding - (np.sum(padding, 1) if pads else 0)
    shape = (len(y), w.shape[1] * group, *output_shape)
    options = {"stride": strides, "padding": padding, "dilation": dilations, "groups": group}
    return ww.conv_input_gradient(y, w, shape, bias, **options)


def _pool(x, kernel_shape=None, *, auto_pad="NOTSET", pads=(), strides=1, dilations=1, **options):
    if x.dtype.kind != "f":
        raise InexpressibleError(f"pooling takes no {x.dtype}")
    window, padding = kernel_shape or x.shape[2:], _padding(auto_pad, pads)
    return ww.pool(x, window, stride=strides, padding=padding, dilation=dilations, **options)


def average_pool(x, count_include_pad=0, **options):
    if count_include_pad and options.get("ceil_mode"):
        # Unlike PyTorch, ONNX counts what a last window has beyond the padding as padding too.
        image, strides = np.array(x.shape[2:]), options.get("strides", 1)
        before, after = np.reshape(options.get("pads", [0] * 2 * len(image)), (2, -1))
        reach = (np.array(options["kernel_shape"]) - 1) * options.get("dilations", 1) + 1
        overhang = (reach - before - image - after) % strides
        options["pads"] = [*before, *np.minimum(after + overhang, reach - 1)]
    return _pool(x, mode="average_with_padding" if count_include_pad else "average", **options)


def lp_pool(x, p=2, **options):
    return _pool(x, mode="lp", p=p, **options)


def max_pool_with_indices(x, storage_order=0, **options):
    """ONNX counts through the whole tensor, and with `storage_order` down each image's columns."""
    y, index = _pool(x, return_indices=True, **options)
    h, w = x.shape[-2:]
    own = f"i % {w} * {h} + i // {w}" if storage_order else "i"
    plane = f"index(axis=0) * {x.shape[1]} + index(axis=1)"
    return y, ww.evaluate(f"({plane}) * {x[0, 0].size} + ({own})", i=index)


def _matmul(a, b, **options):
    if a.dtype.kind != "f" or a.dtype == np.float64:
        raise InexpressibleError(f"a product takes no {a.dtype}")
    return ww.matmul(a, b, **options)


def gemm(a, b, c=None, *, alpha=1.0, beta=1.0, **transposed):
    a, b = (x.mT if transposed.get(flag) else x for x, flag in ((a, "transA"), (b, "transB")))
    return _matmul(a, b, c=c, alpha=alpha, beta=beta)


def _reduce(text, x, axes=(), *, keepdims=1, noop_with_empty_axes=0):
    if len(axes) == 0 and noop_with_empty_axes:
        x, axes, keepdims = x[None], [0], 0
    axes = tuple(map(int, axes)) or tuple(range(x.ndim))
    y = ww.evaluate(text.format(f"axis={axes or None}"), x=x)
    return y if keepdims else y.squeeze(axes)


def _extreme(name, x, axes=(), **options):
    """NumPy has no extreme of nothing, and ONNX's is the type's far end."""
    if x.dtype == bool:
        name = {"max": "any", "min": "all"}[name]
    elif x.size == 0:
        raise InexpressibleError("an empty set has no extreme")
    return _reduce(f"{name}(x, {{}})", x, axes, **options)


def _place_of_extreme(name, x, axis=0, keepdims=1, select_last_index=0):
    text = f"{name}(x, {{}})"
    if select_last_index:
        x, text = np.flip(x, axis), f"{x.shape[axis] - 1} - {text}"
    return _reduce(text, x, [axis], keepdims=keepdims)


def _function(name, *values):
    operands = dict(zip("abc", values, strict=False))
    return ww.evaluate(f"{name}({', '.join(operands)})", **operands)


def is_inf(x, detect_negative=1, detect_positive=1):
    name = "isinf" if detect_negative == detect_positive else "isneginf"
    return _function(name if detect_negative else "isposinf", x)


_FUNCTIONS = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Round Sign Sin Sinh Tan Tanh IsNaN"

# By the module of onnx.backend.test.case.node that makes the cases.
OPERATORS = {
    "conv": conv,
    "convtranspose": conv_transpose,
    "averagepool": average_pool,
    "globalaveragepool": average_pool,
    "lppool": lp_pool,
    "globallppool": lp_pool,
    "maxpool": _pool,
    "globalmaxpool": _pool,
    "gemm": gemm,
    "matmul": _matmul,
    "reducesum": partial(_reduce, "sum(x, {})"),
    "reducemean": partial(_reduce, "mean(x, {})"),
    "reduceprod": partial(_reduce, "prod(x, {})"),
    "reducemax": partial(_extreme, "max"),
    "reducemin": partial(_extreme, "min"),
    "argmax": partial(_place_of_extreme, "argmax"),
    "argmin": partial(_place_of_extreme, "argmin"),
    "isinf": is_inf,
    **{name: partial(_function, name) for name in _FUNCTIONS.lower().split()},
}
