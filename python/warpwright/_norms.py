"""Normalisation and softmax. docs/normalization.md has the formulas.

Arrays are dense, with their axes in any order in memory, and results have the same order. `axis`
is that of the channels, along which gain and bias lie. Those have x's type or float32.
"""

from typing import Any

from ._norm_call import run
from ._types import AnyArray, DType, Stream


def layer_norm(
    x: AnyArray,
    gain: AnyArray = None,
    bias: AnyArray = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    return_statistics: bool = False,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """(x - mean) * rstd * gain + bias, where rstd = 1 / sqrt(variance + epsilon), along `axis`.

    With `return_statistics` the result is y, mean and rstd. Those two are float32, and lack `axis`.
    """
    inputs, outputs = {"x": x, "gain": gain, "bias": bias}, _outputs(out, return_statistics)
    return run("layer", inputs, outputs, axis, stream, epsilon=epsilon)


def layer_norm_gradient(
    dy: AnyArray,
    x: AnyArray,
    mean: AnyArray,
    rstd: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = -1,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradients of x, the gain and the bias. `out` takes the first."""
    return run("layer", _saved(dy, x, mean, rstd, gain), _gradients(out), axis, stream)


def rms_norm(
    x: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    return_statistics: bool = False,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """x * rstd * gain, where rstd = 1 / sqrt(mean(x ** 2) + epsilon), along `axis`.

    With `return_statistics` the result is y and rstd.
    """
    outputs = {"y": out, "rstd": None} if return_statistics else {"y": out}
    return run("rms", {"x": x, "gain": gain}, outputs, axis, stream, epsilon=epsilon)


def rms_norm_gradient(
    dy: AnyArray,
    x: AnyArray,
    rstd: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = -1,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradients of x and the gain. `out` takes the first."""
    inputs = {"dy": dy, "x": x, "saved_rstd": rstd, "gain": gain}
    return run("rms", inputs, {"dx": out, "dgain": None}, axis, stream)


def batch_norm(
    x: AnyArray,
    gain: AnyArray = None,
    bias: AnyArray = None,
    *,
    running_mean: AnyArray = None,
    running_variance: AnyArray = None,
    momentum: float = 0.1,
    axis: int = 1,
    epsilon: float = 1e-5,
    return_statistics: bool = False,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """As layer_norm(), but each channel has its statistics over all the other axes.

    A running statistic becomes (1 - momentum) * itself + momentum * the batch's, in place. The
    variance for that is the unbiased one.
    """
    inputs = {"x": x, "gain": gain, "bias": bias}
    inputs |= {"running_mean": running_mean, "running_variance": running_variance}
    outputs = _outputs(out, return_statistics)
    return run("batch", inputs, outputs, axis, stream, epsilon=epsilon, momentum=momentum)


def batch_norm_gradient(
    dy: AnyArray,
    x: AnyArray,
    mean: AnyArray,
    rstd: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = 1,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradients of x, the gain and the bias. `out` takes the first."""
    return run("batch", _saved(dy, x, mean, rstd, gain), _gradients(out), axis, stream)


def frozen_batch_norm(
    x: AnyArray,
    mean: AnyArray,
    variance: AnyArray,
    gain: AnyArray = None,
    bias: AnyArray = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """Batch norm as in inference, with statistics that are given. They have the gain's type."""
    inputs = {"x": x, "gain": gain, "bias": bias, "frozen_mean": mean, "frozen_variance": variance}
    return run("frozen_batch", inputs, {"y": out}, axis, stream, epsilon=epsilon)


def frozen_batch_norm_gradient(
    dy: AnyArray,
    x: AnyArray,
    mean: AnyArray,
    variance: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradients of x, the gain and the bias. `out` takes the first."""
    inputs = {"dy": dy, "x": x, "gain": gain, "frozen_mean": mean, "frozen_variance": variance}
    return run("frozen_batch", inputs, _gradients(out), axis, stream, epsilon=epsilon)


def group_norm(
    x: AnyArray,
    groups: int,
    gain: AnyArray = None,
    bias: AnyArray = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    return_statistics: bool = False,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """As layer_norm(), but over each group of an image's channels. Axis 0 is the batch.

    The statistics are [batch, groups]. With a group for each channel, this is instance norm.
    """
    inputs, outputs = {"x": x, "gain": gain, "bias": bias}, _outputs(out, return_statistics)
    return run("group", inputs, outputs, axis, stream, groups=groups, epsilon=epsilon)


def group_norm_gradient(
    dy: AnyArray,
    x: AnyArray,
    groups: int,
    mean: AnyArray,
    rstd: AnyArray,
    gain: AnyArray = None,
    *,
    axis: int = 1,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradients of x, the gain and the bias. `out` takes the first."""
    inputs = _saved(dy, x, mean, rstd, gain)
    return run("group", inputs, _gradients(out), axis, stream, groups=groups)


def softmax(
    x: AnyArray,
    axis: int = -1,
    *,
    log: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """exp(x) / sum(exp(x)) along `axis`, or its `log`. `dtype` is x's, or float32."""
    return run(_softmax_mode(log), {"x": x}, {"y": out}, axis, stream, dtype=dtype)


def softmax_gradient(
    dy: AnyArray,
    y: AnyArray,
    axis: int = -1,
    *,
    log: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradient of x, whose type is `dtype`, from the y that softmax() returned."""
    inputs = {"dy": dy, "forward_y": y}
    return run(_softmax_mode(log), inputs, {"dx": out}, axis, stream, dtype=dtype)


def _softmax_mode(log: bool) -> str:
    return "log_softmax" if log else "softmax"


def _outputs(out: AnyArray, with_statistics: bool) -> dict[str, AnyArray]:
    return {"y": out, "mean": None, "rstd": None} if with_statistics else {"y": out}


def _saved(*arrays: AnyArray) -> dict[str, AnyArray]:
    return dict(zip(("dy", "x", "saved_mean", "saved_rstd", "gain"), arrays, strict=True))


def _gradients(out: AnyArray) -> dict[str, AnyArray]:
    return {"dx": out, "dgain": None, "dbias": None}
