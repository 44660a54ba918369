"""What the layers of nervanagpu's benchmarks share."""

import inspect
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ._tensor import GPUTensor

if TYPE_CHECKING:
    from ._backend import NervanaGPU

Dimensions = tuple[int, ...]


class Layer:
    """Holds its activations (fprop_out), deltas (bprop_out), weights and their updates."""

    fprop_in: GPUTensor
    fprop_out: GPUTensor

    def __init__(
        self, lib: "NervanaGPU", dtype: DTypeLike, N: int, dtypeU: DTypeLike | None = None
    ) -> None:
        self.lib, self.N = lib, N
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.dtypeU: np.dtype[Any] = np.dtype(dtype if dtypeU is None else dtypeU)
        self.flops = 0.0
        self.learning_rate = 0.0
        self.bprop_out: GPUTensor | None = None
        self.weights: GPUTensor | None = None
        self.updat_out: GPUTensor | None = None
        self._set_dimensions((0, N), (0, N))

    def _set_dimensions(
        self, dimI: Dimensions, dimO: Dimensions, dimF: Dimensions = (0, 0)
    ) -> None:
        self.dimI, self.dimO, self.dimF = dimI, dimO, dimF
        self.sizeI, self.sizeO, self.sizeF = map(math.prod, (dimI, dimO, dimF))
        self.dimI2, self.dimO2, self.dimF2 = (
            (math.prod(x[:-1]), x[-1]) for x in (dimI, dimO, dimF)
        )
        self.dimF2t = self.dimF2[::-1]
        self.nOut = self.dimO2[0]
        self.C, self.D, self.H, self.W = (*dimI[:-1], 1, 1, 1)[:4]
        self.K, self.M, self.P, self.Q = (*dimO[:-1], 1, 1, 1)[:4]
        self.NCK = self.N, self.C, self.K
        self.DHW, self.MPQ = (self.D, self.H, self.W), (self.M, self.P, self.Q)

    def __str__(self) -> str:
        return f"{type(self).__name__}: NCK: {self.NCK} DHW: {self.DHW} MPQ: {self.MPQ}"

    @staticmethod
    def create(
        lib: "NervanaGPU", conf: Mapping[Any, Any], prev_layer: "Layer | None", dtype: DTypeLike
    ) -> "Layer":
        """conf["layer"] is the class. Its other entries, and conf["common"]'s, are arguments.

        An entry whose key is a type, such as np.float16, holds more arguments for that dtype alone.
        """
        given = {"dtype": dtype, **conf.get("common", {}), **conf}
        given.pop("common", None)
        arguments = {name: value for name, value in given.items() if isinstance(name, str)}
        for key, settings in given.items():
            if not isinstance(key, str) and np.dtype(key) == np.dtype(given["dtype"]):
                arguments.update(settings)
        kind: type[Layer] = arguments.pop("layer")
        if prev_layer is not None:
            K, M, P, Q = prev_layer.K, *prev_layer.MPQ
            offered = {"N": prev_layer.N, "nIn": prev_layer.nOut, "C": K, "D": M, "H": P, "W": Q}
            wanted = inspect.signature(kind).parameters
            arguments = {name: offered[name] for name in offered if name in wanted} | arguments
            arguments = kind._complete(lib, arguments, prev_layer)
        return kind(lib, **arguments)

    @classmethod
    def _complete(
        cls, lib: "NervanaGPU", arguments: dict[str, Any], prev_layer: "Layer"
    ) -> dict[str, Any]:
        """Adds what a class takes from the previous layer besides its input's extents."""
        return arguments

    def init_activations(self, fprop_out: GPUTensor | None = None) -> None:
        self.fprop_out = self.lib.empty(self.dimO, self.dtype) if fprop_out is None else fprop_out

    def init_deltas(self, shared: list[GPUTensor] | None = None) -> None:
        """Layers that share a list of buffers take turns with its first and its last."""
        if shared is None:
            self.bprop_out = self.lib.empty(self.dimI, self.dtype)
        else:
            self.bprop_out = shared[0].share(self.dimI, self.dtype)
            shared.reverse()

    def init_weights(
        self,
        loc: float = 0.0,
        scale: float = 0.1,
        shared: GPUTensor | None = None,
        zeros: bool = False,
    ) -> None:
        if self.sizeF == 0:
            return
        if zeros:
            self.weights = self.lib.zeros(self.dimF, self.dtype)
        else:
            self.weights = self.lib.array(np.random.normal(loc, scale, self.dimF), self.dtype)
        if shared is None:
            self.updat_out = self.lib.empty(self.dimF, self.dtypeU)
        else:
            self.updat_out = shared.share(self.dimF, self.dtypeU)

    def scale_weights(self, scale: float) -> None:
        """So that the activations' mean becomes `scale`."""
        if self.weights is not None and (mean := self.get_activation_mean()):
            self.weights *= scale / mean

    def fprop(self, fprop_in: GPUTensor | None, scale_weights: float = 0) -> GPUTensor:
        if fprop_in is not None:
            self.fprop_in = fprop_in.reshape(self.dimI)
        self._forward()
        if scale_weights and self.weights is not None:
            self.scale_weights(scale_weights)
            self._forward()
        return self.fprop_out

    def bprop(self, bprop_in: GPUTensor) -> GPUTensor | None:
        """Gives the input's gradient, if init_deltas() has made room for it."""
        self._backward(bprop_in.reshape(self.dimO))
        self.grad_descent()
        return self.bprop_out

    def _forward(self) -> None:
        """Fills fprop_out from fprop_in."""

    def _backward(self, bprop_in: GPUTensor) -> None:
        """Fills bprop_out and updat_out, where they exist."""

    def bprop_relu(self, bprop_in: GPUTensor) -> GPUTensor:
        bprop_in *= self.fprop_out > 0
        return bprop_in

    def grad_descent(self) -> None:
        if self.weights is not None and self.updat_out is not None:
            self.weights -= self.updat_out * self.learning_rate

    def _statistic(self, reduce: Any, tensor: GPUTensor | None) -> float:
        if tensor is None:
            return 0.0
        result = GPUTensor(self.lib, (1,), np.float32)
        reduce(abs(tensor.reshape(tensor.size)), out=result)
        return float(result.get(self.lib.stream)[0])

    def get_activation_mean(self) -> float:
        return self._statistic(self.lib.mean, self.fprop_out)

    def get_activation_max(self) -> float:
        return self._statistic(self.lib.max, self.fprop_out)

    def get_delta_mean(self) -> float:
        return self._statistic(self.lib.mean, self.bprop_out)

    def get_delta_max(self) -> float:
        return self._statistic(self.lib.max, self.bprop_out)

    def get_update_mean(self) -> float:
        return self._statistic(self.lib.mean, self.updat_out)

    def get_update_max(self) -> float:
        return self._statistic(self.lib.max, self.updat_out)

    def get_weight_mean(self) -> float:
        return self._statistic(self.lib.mean, self.weights)

    def get_weight_max(self) -> float:
        return self._statistic(self.lib.max, self.weights)

    def fprop_stats(self) -> None:
        self._print_stats("fprop", self.fprop_out)

    def bprop_stats(self) -> None:
        self._print_stats("bprop", self.bprop_out)
        self._print_stats("updat", self.updat_out)
        self._print_stats("weigh", self.weights)

    def _print_stats(self, label: str, tensor: GPUTensor | None) -> None:
        if tensor is not None:
            mean, most = (self._statistic(each, tensor) for each in (self.lib.mean, self.lib.max))
            print(f"{label}:{mean:10.5f} mean {most:11.5f} max {self}")
