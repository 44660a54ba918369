"""nervanagpu's backend: allocation, products, convolution and pooling."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _convolution, _pooling
from .._array import Array
from .._fusion import evaluate
from .._products import matmul
from . import driver
from ._operations import Operations
from ._tensor import Allocator, GPUTensor, Shape, kept_bits
from ._translation import Translation
from ._tree import Value, require_value
from .layers import ConvLayer, DeconvLayer, PoolLayer

_KAHAN_STEP = (
    "before = f32(total); step = f32(addend) * add_scale - f32(lost) * cmp_scale;"
    "total = before + step; lost = f32(total) - before - step"
)


class NervanaGPU(Operations):
    """`cubin_path` and `scratch_size` are not needed. With `rng_seed`, random numbers repeat.

    Convolutions sum directly, as in nervanagpu, unless `max_error_growth` is above 1.
    """

    def __init__(
        self,
        stochastic_round: int = False,
        bench: int = False,
        cubin_path: str | None = None,
        scratch_size: int = 0,
        default_dtype: DTypeLike = np.float16,
        rng_seed: int | None = None,
        max_error_growth: float = 1,
    ) -> None:
        self.round_mode = kept_bits(stochastic_round)
        self.bench = bench
        self.default_dtype = default_dtype
        self.max_error_growth = max_error_growth
        self.stream: driver.Stream | None = None
        self._seed = rng_seed
        self._offsets = itertools.count()

    def empty(
        self,
        shape: Shape,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        allocator: Allocator = driver.mem_alloc,
    ) -> GPUTensor:
        dtype = self.default_dtype if dtype is None else dtype
        return GPUTensor(self, shape, dtype, allocator, name=name, rounding=self.round_mode)

    def zeros(self, shape: Shape, *arguments: Any, **keywords: Any) -> GPUTensor:
        """Takes the arguments of empty(), as do the next two."""
        return self.empty(shape, *arguments, **keywords).fill(0)

    def ones(self, shape: Shape, *arguments: Any, **keywords: Any) -> GPUTensor:
        return self.empty(shape, *arguments, **keywords).fill(1)

    def array(self, ary: ArrayLike, *arguments: Any, **keywords: Any) -> GPUTensor:
        return self.empty(np.shape(ary), *arguments, **keywords).set(ary)

    def empty_like(self, other_ary: GPUTensor, name: str | None = None) -> GPUTensor:
        allocator = getattr(other_ary, "allocator", driver.mem_alloc)
        return self.empty(other_ary.shape, other_ary.dtype, name, allocator)

    def zeros_like(self, other_ary: GPUTensor, name: str | None = None) -> GPUTensor:
        return self.empty_like(other_ary, name).fill(0)

    def execute(self, out: GPUTensor, value: Value) -> None:
        """Runs a tree as one kernel."""
        require_value("an assignment", value)
        translation = Translation(out, value)
        if out.take_array is not None and translation.reads(out.array):  # As in t[indices] += 1.
            values = GPUTensor(self, out.shape, out.dtype, rounding=out.rounding)
            translation = Translation(out, values.copy(value))

        def launch() -> None:
            evaluate(
                translation.text, stream=self.stream, random_seed=self._seed,
                random_offset=next(self._offsets), **translation.operands,
            )  # fmt: skip

        if self.bench <= 1:
            return launch()
        milliseconds = self._time(launch, self.bench)
        moved = sum(
            each.nbytes for each in translation.operands.values() if isinstance(each, Array)
        )
        print(f"{milliseconds:7.3f} msecs {moved / milliseconds / 1e6:4.0f} GBps {out.shape}")

    def compensated_sum(
        self,
        sum_tensor: GPUTensor,
        cmp_tensor: GPUTensor,
        add_tensor: GPUTensor,
        cmp_scale: float = 1.0,
        add_scale: float = 1.0,
    ) -> None:
        _require_tensors(sum_tensor=sum_tensor, cmp_tensor=cmp_tensor, add_tensor=add_tensor)
        if cmp_tensor.kahan_reset and cmp_tensor.kahan_count > cmp_tensor.kahan_reset:
            cmp_scale, cmp_tensor.kahan_count = 0.0, 0
        cmp_tensor.kahan_count += 1
        total, lost = (each.strided("summed into") for each in (sum_tensor, cmp_tensor))
        evaluate(
            _KAHAN_STEP, total=total, lost=lost, addend=add_tensor.plain(),
            cmp_scale=float(cmp_scale), add_scale=float(add_scale), stream=self.stream,
        )  # fmt: skip

    def dot(
        self,
        A: GPUTensor,
        B: GPUTensor,
        C: GPUTensor,
        alpha: float = 1.0,
        beta: float = 0.0,
        relu: bool = False,
        repeat: int = 1,
        size: object = None,
    ) -> GPUTensor | float:
        """C = relu(alpha A B) + beta C. The kernel is chosen for this GPU, whatever `size` says.

        With a batch in A or B and none in C, the products are added up.
        """
        _require_tensors(A=A, B=B, C=C)
        a, b = A.plain(), B.plain()
        sum_batch = max(a.ndim, b.ndim) > 2 and len(C.shape) == 2

        c = C.strided("written by dot()")
        if C.dtype.kind != "f":
            raise TypeError(f"C has the type {C.dtype}, but it must be float16 or float32")
        kept = min(C.rounding, np.finfo(C.dtype).nmant)

        def multiply() -> None:
            matmul(
                a, b, alpha=alpha, c=c if beta else None, beta=beta, out=c, stream=self.stream,
                activation="relu" if relu else None, c_after_activation=bool(relu and beta),
                sum_batch=sum_batch, stochastic_round=kept, random_seed=self._seed,
                random_offset=next(self._offsets),
            )  # fmt: skip

        batch = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) if sum_batch else 1
        layout = "".join("t" if each.is_trans else "n" for each in (A, B))
        _, gflops = self._run(
            multiply,
            repeat,
            2 * batch * C.size * a.shape[-1],
            lambda: f"dot_{layout} {a.shape} {b.shape}",
        )
        return gflops if repeat > 1 else C

    batched_dot = dot

    def conv_layer(self, dtype: DTypeLike, *arguments: Any, **keywords: Any) -> ConvLayer:
        return ConvLayer(self, dtype, *arguments, **keywords)

    def deconv_layer(self, dtype: DTypeLike, *arguments: Any, **keywords: Any) -> DeconvLayer:
        return DeconvLayer(self, dtype, *arguments, **keywords)

    def pool_layer(self, *arguments: Any, **keywords: Any) -> PoolLayer:
        """The dtype may be left out, as it was in early programs."""
        if arguments[0] in PoolLayer.MODES if arguments else "dtype" not in keywords:
            arguments = self.default_dtype, *arguments
        return PoolLayer(self, *arguments, **keywords)

    def fprop_conv(
        self,
        layer: ConvLayer,
        I: GPUTensor,
        F: GPUTensor,
        O: GPUTensor,
        alpha: float = 1.0,
        relu: bool = False,
        repeat: int = 1,
    ) -> tuple[float, float]:
        operands = _shaped("I", I, layer.dimI), _shaped("F", F, layer.dimF)
        options = {"alpha": alpha, "activation": "relu" if relu else None}
        result = _reshaped("O", O, layer.dimO)
        return self._convolve(_convolution.conv, layer, operands, options, result, repeat)

    def bprop_conv(
        self,
        layer: ConvLayer,
        F: GPUTensor,
        E: GPUTensor,
        grad_I: GPUTensor,
        alpha: float = 1.0,
        repeat: int = 1,
    ) -> tuple[float, float]:
        operands = _shaped("E", E, layer.dimO), _shaped("F", F, layer.dimF), layer.dimI
        result = _reshaped("grad_I", grad_I, layer.dimI)
        function = _convolution.conv_input_gradient
        return self._convolve(function, layer, operands, {"alpha": alpha}, result, repeat)

    def update_conv(
        self,
        layer: ConvLayer,
        I: GPUTensor,
        E: GPUTensor,
        grad_F: GPUTensor,
        alpha: float = 1.0,
        repeat: int = 1,
    ) -> tuple[float, float]:
        operands = _shaped("I", I, layer.dimI), _shaped("E", E, layer.dimO), layer.dimF
        result = _reshaped("grad_F", grad_F, layer.dimF)
        function = _convolution.conv_filter_gradient
        return self._convolve(function, layer, operands, {"alpha": alpha}, result, repeat)

    def fprop_pool(self, layer: PoolLayer, I: GPUTensor, O: GPUTensor, repeat: int = 1) -> None:
        operands = [_shaped("I", I, layer.dimI)]
        self._pool(_pooling.pool, layer, operands, _shaped("O", O, layer.dimO), repeat)

    def bprop_pool(
        self, layer: PoolLayer, I: GPUTensor, E: GPUTensor, grad_I: GPUTensor, repeat: int = 1
    ) -> None:
        operands = [_shaped("I", I, layer.dimI), _shaped("E", E, layer.dimO)]
        result = _shaped("grad_I", grad_I, layer.dimI)
        self._pool(_pooling.pool_gradient, layer, operands, result, repeat)

    def _convolve(
        self,
        function: Callable[..., object],
        layer: ConvLayer,
        operands: tuple[Any, ...],
        options: dict[str, Any],
        result: GPUTensor,
        repeat: int,
    ) -> tuple[float, float]:
        # The kernels round to nearest, and to their operands' type or float32.
        is_direct = not result.rounding and result.dtype.name in (operands[0].dtype, "float32")
        out = result if is_direct else GPUTensor(self, result.shape, np.float32)

        def convolve() -> None:
            function(
                *operands, **options, stride=layer.strides, padding=layer.padding,
                layout="batch_last", max_error_growth=self.max_error_growth, out=out.array,
                stream=self.stream,
            )  # fmt: skip
            if not is_direct:
                self.execute(result, out)

        return self._run(convolve, repeat, layer.flops, lambda: f"{function.__name__} {layer}")

    def _pool(
        self,
        function: Callable[..., object],
        layer: PoolLayer,
        operands: list[Array],
        out: Array,
        repeat: int,
    ) -> None:
        def launch() -> None:
            function(
                *operands, layer.JTRS, mode=layer.MODES[layer.op], stride=layer.strides,
                padding=layer.padding, layout="batch_last", out=out, stream=self.stream,
            )  # fmt: skip

        self._run(launch, repeat, 0, lambda: f"{function.__name__} {layer}")

    def _run(
        self, launch: Callable[[], None], repeat: int, flops: float, describe: Callable[[], str]
    ) -> tuple[float, float]:
        """Gives milliseconds and GFLOPS, or zeros when nothing asks for timing."""
        if repeat <= 1 and not self.bench:
            launch()
            return 0, 0
        milliseconds = self._time(launch, repeat)
        gflops = flops / milliseconds / 1e6
        print(f"{milliseconds:7.3f} msecs {gflops:6.0f} gflops {describe()}")
        return milliseconds, gflops

    def _time(self, launch: Callable[[], None], repeat: int) -> float:
        for _ in range(max(repeat // 10, 1) if repeat > 1 else 0):
            launch()
        start, end = driver.Event().record(self.stream), driver.Event()
        for _ in range(max(repeat, 1)):
            launch()
        return max(end.record(self.stream).synchronize().time_since(start) / max(repeat, 1), 1e-6)


def _require_tensors(**arguments: object) -> None:
    for name, given in arguments.items():
        if not isinstance(given, GPUTensor):
            raise TypeError(f"{name} is of the class {type(given).__name__}, not a GPUTensor")


def _reshaped(name: str, tensor: GPUTensor, shape: tuple[int, ...]) -> GPUTensor:
    _require_tensors(**{name: tensor})
    if tensor.size != math.prod(shape) or not tensor.is_contiguous:
        raise ValueError(
            f"{name} has the shape {tensor.shape} and the strides {tensor.strides}, "
            f"but the layer needs the contiguous elements of {shape}"
        )
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def _shaped(name: str, tensor: GPUTensor, shape: tuple[int, ...]) -> Array:
    return _reshaped(name, tensor, shape).array
