"""The layers of nervanagpu's benchmarks. Every tensor has its batch last."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._pooling import Mode, pooled_extents
from .._windows import per_axis
from ._layer import Layer
from ._tensor import GPUTensor

if TYPE_CHECKING:
    from ._backend import NervanaGPU

__all__ = ["ConvLayer", "DataLayer", "DeconvLayer", "FullLayer", "Inception", "Layer", "PoolLayer"]


def _made(tensor: GPUTensor | None) -> GPUTensor:
    if tensor is None:
        raise RuntimeError("the layer has no weights; call init_weights() first")
    return tensor


class DataLayer(Layer):
    def __init__(
        self,
        lib: "NervanaGPU",
        dtype: DTypeLike,
        N: int,
        C: int,
        D: int = 1,
        H: int = 1,
        W: int = 1,
    ) -> None:
        super().__init__(lib, dtype, N)
        self._set_dimensions((C, D, H, W, N), (C, D, H, W, N))

    def init_data(self, ary: ArrayLike | None = None) -> None:
        self.fprop_out.copy(0 if ary is None else ary)


class FullLayer(Layer):
    """With ReLU."""

    def __init__(self, lib: "NervanaGPU", dtype: DTypeLike, N: int, nIn: int, nOut: int) -> None:
        super().__init__(lib, dtype, N)
        self._set_dimensions((nIn, N), (nOut, N), (nOut, nIn))
        self.nIn = nIn
        self.flops = 2.0 * N * nIn * nOut

    def _forward(self) -> None:
        self.lib.dot(_made(self.weights), self.fprop_in, self.fprop_out, relu=True)

    def _backward(self, bprop_in: GPUTensor) -> None:
        self.bprop_relu(bprop_in)
        if self.bprop_out is not None:
            self.lib.dot(_made(self.weights).T, bprop_in, self.bprop_out)
        self.lib.dot(bprop_in, self.fprop_in.T, _made(self.updat_out))


class ConvLayer(Layer):
    """With ReLU. The last three arguments tuned nervanagpu's kernels, and have no effect."""

    def __init__(
        self, lib: "NervanaGPU", dtype: DTypeLike, N: int, C: int, K: int,
        D: int = 1, H: int = 1, W: int = 1, T: int = 1, R: int = 1, S: int = 1,
        pad_d: int = 0, pad_h: int = 0, pad_w: int = 0,
        str_d: int = 1, str_h: int = 1, str_w: int = 1,
        grid_P: int = 0, grid_Q: int = 0, update_size: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(lib, dtype, N, np.float32)
        self.TRS = self.T, self.R, self.S = T, R, S
        self.padding = pad_d, pad_h, pad_w
        self.strides = per_axis("the stride", (str_d, str_h, str_w), 3)
        geometry = self.TRS, self.padding, self.strides, (1, 1, 1)
        output = _native.Convolution((N, C, D, H, W), K, *geometry, 1).output
        self._set_dimensions((C, D, H, W, N), (*output, N), (C, T, R, S, K))
        self.dimFb = K, T, R, S, C
        self.flops = 2.0 * self.sizeO * C * T * R * S

    def __str__(self) -> str:
        return f"{super().__str__()} TRS: {self.TRS}"

    def _forward(self) -> None:
        self.lib.fprop_conv(self, self.fprop_in, _made(self.weights), self.fprop_out, relu=True)

    def _backward(self, bprop_in: GPUTensor) -> None:
        self.bprop_relu(bprop_in)
        if self.bprop_out is not None:
            self.lib.bprop_conv(self, _made(self.weights), bprop_in, self.bprop_out)
        self.lib.update_conv(self, self.fprop_in, bprop_in, _made(self.updat_out))


class DeconvLayer(ConvLayer):
    """A convolution that is described by its output. Its bprop_conv() is the deconvolution."""

    def __init__(
        self, lib: "NervanaGPU", dtype: DTypeLike, N: int, C: int, K: int, P: int, Q: int,
        R: int = 1, S: int = 1, pad_d: int = 0, pad_h: int = 0, pad_w: int = 0,
        str_d: int = 1, str_h: int = 1, str_w: int = 1,
        grid_P: int = 0, grid_Q: int = 0, update_size: str | None = None,
    ) -> None:  # fmt: skip
        H, W = (P - 1) * str_h - 2 * pad_h + R, (Q - 1) * str_w - 2 * pad_w + S
        geometry = pad_d, pad_h, pad_w, str_d, str_h, str_w
        super().__init__(lib, dtype, N, C, K, 1, H, W, 1, R, S, *geometry)


class PoolLayer(Layer):
    """J spans channels. A stride of None is the window's extent."""

    MODES: ClassVar[dict[str, Mode]] = {"max": "max", "avg": "average_with_padding", "l2": "l2"}

    def __init__(
        self, lib: "NervanaGPU", dtype: DTypeLike, op: str, N: int, C: int,
        D: int = 1, H: int = 1, W: int = 1, J: int = 1, T: int = 1, R: int = 1, S: int = 1,
        pad_j: int = 0, pad_d: int = 0, pad_h: int = 0, pad_w: int = 0,
        str_j: int | None = None, str_d: int | None = None,
        str_h: int | None = None, str_w: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(lib, dtype, N)
        if op not in self.MODES:
            raise ValueError(f"op is {op!r}, but it must be one of {', '.join(self.MODES)}")
        self.op = op
        self.JTRS = self.J, self.T, self.R, self.S = J, T, R, S
        self.padding = pad_j, pad_d, pad_h, pad_w
        given = zip((str_j, str_d, str_h, str_w), self.JTRS, strict=True)
        steps = [extent if step is None else step for step, extent in given]
        self.strides = per_axis("the stride", steps, 4)
        output = pooled_extents((N, C, D, H, W), self.JTRS, self.padding, self.strides)
        self._set_dimensions((C, D, H, W, N), (*output, N))
        # The most windows that an element is in, or 0 when that is one.
        windows = math.prod(
            -(-extent // step) for extent, step in zip(self.JTRS, steps, strict=True)
        )
        self.overlap = float(windows) if windows > 1 else 0.0

    def __str__(self) -> str:
        return f"{super().__str__()} JTRS: {self.JTRS} op: {self.op}"

    def _forward(self) -> None:
        self.lib.fprop_pool(self, self.fprop_in, self.fprop_out)

    def _backward(self, bprop_in: GPUTensor) -> None:
        if self.bprop_out is not None:
            self.lib.bprop_pool(self, self.fprop_in, bprop_in, self.bprop_out)


class Inception(Layer):
    """Branches of layers, which write adjacent channels of one output. Their gradients add up."""

    def __init__(
        self, lib: "NervanaGPU", dtype: DTypeLike, partitions: Sequence[Sequence[Layer]],
        N: int, C: int, K: int, D: int = 1, H: int = 1, W: int = 1,
        M: int = 1, P: int = 1, Q: int = 1,
    ) -> None:  # fmt: skip
        super().__init__(lib, dtype, N)
        ends = [branch[-1] for branch in partitions]
        if sum(end.K for end in ends) != K or any(end.MPQ != (M, P, Q) for end in ends):
            shapes = ", ".join(str(end.dimO) for end in ends)
            raise ValueError(f"the partitions give {shapes}, which do not make {(K, M, P, Q, N)}")
        self.partitions = partitions
        self._layers = [layer for branch in partitions for layer in branch]
        self._set_dimensions((C, D, H, W, N), (K, M, P, Q, N))
        self.flops = sum(layer.flops for layer in self._layers)
        largest = max(self._layers, key=lambda layer: layer.sizeF)
        # For sizing a shared buffer.
        self.dimF, self.sizeF, self.dtypeU = largest.dimF, largest.sizeF, largest.dtypeU

    @classmethod
    def _complete(
        cls, lib: "NervanaGPU", arguments: dict[str, Any], prev_layer: Layer
    ) -> dict[str, Any]:
        partitions = []
        for confs in arguments["partitions"]:
            branch = [prev_layer]
            for conf in confs:
                branch.append(Layer.create(lib, conf, branch[-1], arguments["dtype"]))
            partitions.append(branch[1:])
        output = dict(zip("MPQ", partitions[0][-1].MPQ, strict=True))
        channels = sum(branch[-1].K for branch in partitions)
        return {**output, "K": channels, **arguments, "partitions": partitions}

    def _slices(self, tensor: GPUTensor) -> list[GPUTensor]:
        ends = np.cumsum([branch[-1].K for branch in self.partitions])
        return [tensor[first:last] for first, last in zip([0, *ends], ends, strict=False)]

    def init_activations(self, fprop_out: GPUTensor | None = None) -> None:
        super().init_activations(fprop_out)
        for branch, channels in zip(self.partitions, self._slices(self.fprop_out), strict=True):
            for layer in branch:
                layer.init_activations(channels if layer is branch[-1] else None)
            for layer in branch[1:]:  # The updates need these, even if the input needs no gradient.
                layer.init_deltas()

    def init_deltas(self, shared: list[GPUTensor] | None = None) -> None:
        super().init_deltas(shared)
        for branch in self.partitions:
            branch[0].init_deltas()

    def init_weights(
        self,
        loc: float = 0.0,
        scale: float = 0.1,
        shared: GPUTensor | None = None,
        zeros: bool = False,
    ) -> None:
        for branch in self.partitions:
            for layer in branch:
                layer.init_weights(loc, scale, shared, zeros)

    def fprop(self, fprop_in: GPUTensor | None, scale_weights: float = 0) -> GPUTensor:
        for branch in self.partitions:
            activations = fprop_in
            for layer in branch:
                activations = layer.fprop(activations, scale_weights)
        return self.fprop_out

    def _backward(self, bprop_in: GPUTensor) -> None:
        gradients = []
        for branch, channels in zip(self.partitions, self._slices(bprop_in), strict=True):
            gradient: Any = channels
            for layer in reversed(branch):
                gradient = layer.bprop(gradient)
            gradients.append(gradient)
        if self.bprop_out is not None:
            self.bprop_out.copy(sum(gradients[1:], gradients[0]))
