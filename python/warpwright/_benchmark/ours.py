"""A training step as a list of calls to the package's public functions, on arrays made once.

Every array has the shape (n, c, h, w), and its memory is in the chosen layout.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from .. import (
    Array,
    conv,
    conv_filter_gradient,
    conv_input_gradient,
    empty,
    evaluate,
    matmul,
    pool,
    pool_gradient,
)
from .._layouts import Layout, Shape, from_standard, to_standard
from .networks import Conv, Dense, Inception, Layer, Network, Pool, output_shape, weight_shapes

Work: TypeAlias = Callable[[], object]
Calls: TypeAlias = list[Work]
# A gradient is the sum of these. Whoever must read it anyway adds them up.
Terms: TypeAlias = Sequence[Array]
# Appends the calls that follow from a layer's output gradient, and gives its input gradient. The
# flag says whether this layer is to apply the derivative of a ReLU.
Backward: TypeAlias = Callable[[Calls, Terms, bool], Terms]

LEARNING_RATE = 1e-7  # For the sum of a batch's losses, which keeps fp16 gradients normal.
_ALIGNMENT = 128  # Elements.
_LOSS_GRADIENT = "e = exp(y - max(y, axis=1)); e / sum(e, axis=1) - onehot(labels, axis=1)"


class Training:
    def __init__(self, network: Network, dtype: str, layout: Layout) -> None:
        self.dtype, self.layout = dtype, layout
        self.x = self._empty(network.input)
        evaluate("normal()", out=self.x, random_seed=0)
        self.weights: list[Array] = []
        self.gradients: list[Array] = []
        shapes = [weight for weight, _ in weight_shapes(network.layers, network.input)]
        count = sum(_rounded_up(math.prod(shape)) for shape in shapes)
        self._flat = [evaluate("0", out=empty(count, dtype)) for _ in ("weights", "gradients")]
        self._used = 0

        # For each layer, and each of "forward", "backward" and "update".
        self.passes: list[dict[str, Calls]] = []
        y, backwards = self.x, []
        for layer in network.layers:
            forward: Calls = []
            first = self._used
            y, backward = self._add(forward, layer, y)
            backwards.append(backward)
            self.passes.append({"forward": forward, "backward": [], "update": self._update(first)})

        self.scores = self._matrix(y)
        self.labels = empty(y.shape[0], "int32")
        evaluate("index(axis=0) % classes", classes=y.shape[1], out=self.labels)
        dy = self._empty(y.shape)
        operands: dict[str, Any] = {
            "y": self.scores,
            "labels": self.labels,
            "out": self._matrix(dy),
        }
        calls = [each["backward"] for each in self.passes]
        self._go_back(network.layers, backwards, calls, [dy])

        self.find_gradients = in_turn(
            [call for each in self.passes for call in each["forward"]]
            + [partial(evaluate, _LOSS_GRADIENT, **operands)]
            + [call for each in reversed(calls) for call in each]
        )
        self.step = in_turn([self.find_gradients, *self._update(0)])

    def _add(
        self, calls: Calls, layer: Layer, x: Array, y: Array | None = None
    ) -> tuple[Array, Backward]:
        """Appends the layer's forward calls."""
        y = self._empty(output_shape([layer], x.shape)) if y is None else y
        if isinstance(layer, Inception):
            return y, self._inception(calls, layer, x, y)
        if isinstance(layer, Pool):
            return y, self._pool(calls, layer, x, y)
        if isinstance(layer, Conv):
            return y, self._conv(calls, layer, x, y)
        return y, self._dense(calls, layer, x, y)

    def _conv(self, calls: Calls, layer: Conv, x: Array, y: Array) -> Backward:
        w, dw = self._weights((layer.channels, x.shape[1], layer.window, layer.window))
        geometry: dict[str, Any] = {"stride": layer.stride, "padding": layer.padding}
        calls.append(partial(conv, x, w, **geometry, activation="relu", out=y))

        def backward(calls: Calls, terms: Terms, masks: bool) -> Terms:
            dy = self._gather(calls, terms, y if masks else None)
            calls.append(partial(conv_filter_gradient, x, dy, w.shape, **geometry, out=dw))
            if x is self.x:
                return []
            dx = self._empty(x.shape)
            calls.append(partial(conv_input_gradient, dy, w, x.shape, **geometry, out=dx))
            return [dx]

        return backward

    def _dense(self, calls: Calls, layer: Dense, x: Array, y: Array) -> Backward:
        w, dw = map(self._matrix, self._weights((layer.channels, *x.shape[1:])))
        activation: Any = "relu" if layer.relu else None
        calls.append(
            partial(matmul, self._matrix(x), w.T, activation=activation, out=self._matrix(y))
        )

        def backward(calls: Calls, terms: Terms, masks: bool) -> Terms:
            dy = self._matrix(self._gather(calls, terms, y if masks else None))
            dx = self._empty(x.shape)
            calls.append(partial(matmul, dy.T, self._matrix(x), out=dw))
            calls.append(partial(matmul, dy, w, out=self._matrix(dx)))
            return [dx]

        return backward

    def _pool(self, calls: Calls, layer: Pool, x: Array, y: Array) -> Backward:
        settings: dict[str, Any] = {
            "mode": layer.mode,
            "stride": layer.stride,
            "padding": layer.padding,
        }
        calls.append(partial(pool, x, layer.window, **settings, out=y))

        def backward(calls: Calls, terms: Terms, masks: bool) -> Terms:
            dy, dx = self._gather(calls, terms, y if masks else None), self._empty(x.shape)
            calls.append(partial(pool_gradient, x, dy, layer.window, **settings, out=dx))
            return [dx]

        return backward

    def _inception(self, calls: Calls, layer: Inception, x: Array, y: Array) -> Backward:
        branches = []
        first = 0
        for branch in layer.branches:
            channels = slice(first, first := first + output_shape(branch, x.shape)[1])
            part, end, backwards = y[:, channels], x, []
            for position, inner in enumerate(branch, 1):
                in_place = position == len(branch) and self._is_dense(part)
                end, backward = self._add(calls, inner, end, part if in_place else None)
                backwards.append(backward)
            if end is not part:
                calls.append(partial(evaluate, "end", end=end, out=part))
            branches.append((branch, backwards, channels))

        def go_back(calls: Calls, terms: Terms, masks: bool) -> Terms:
            found: list[Array] = []
            for branch, backwards, channels in branches:
                parts = [term[:, channels] for term in terms]
                found += self._go_back(branch, backwards, [calls] * len(branch), parts)
            return found

        return go_back

    def _go_back(
        self,
        layers: Sequence[Layer],
        backwards: Sequence[Backward],
        calls: list[Calls],
        terms: Terms,
    ) -> Terms:
        masks = [isinstance(each, Conv) or isinstance(each, Dense) and each.relu for each in layers]
        # A maximum is positive just where the element that it chose is, and there are fewer.
        for position, layer in enumerate(layers[1:], 1):
            if isinstance(layer, Pool) and layer.mode == "max" and masks[position - 1]:
                masks[position - 1], masks[position] = False, True
        for position in reversed(range(len(layers))):
            terms = backwards[position](calls[position], terms, masks[position])
        return terms

    def _gather(self, calls: Calls, terms: Terms, rectified: Array | None) -> Array:
        """The sum as one dense array, and zero where ReLU's output was."""
        is_ready = len(terms) == 1 and self._is_dense(terms[0])
        if is_ready and rectified is None:
            return terms[0]
        operands: dict[str, Any] = {f"g{index}": term for index, term in enumerate(terms)}
        text = " + ".join(operands)
        if rectified is not None:
            text, operands["y"] = f"where(y > 0, {text}, 0)", rectified
        dy = self._empty(terms[0].shape)
        calls.append(partial(evaluate, text, **operands, out=dy))
        return dy

    def _weights(self, shape: Shape) -> tuple[Array, Array]:
        size = math.prod(shape)
        w, dw = (self._shaped(flat[self._used : self._used + size], shape) for flat in self._flat)
        self._used += _rounded_up(size)
        self.weights.append(w)
        self.gradients.append(dw)
        deviation = math.sqrt(2 / math.prod(shape[1:]))
        evaluate("normal() * deviation", deviation=deviation, out=w, random_seed=len(self.weights))
        return w, dw

    def _update(self, first: int) -> Calls:
        w, dw = (flat[first : self._used] for flat in self._flat)
        return [partial(evaluate, "w = w - rate * dw", w=w, dw=dw, rate=LEARNING_RATE)] * (
            w.size > 0
        )

    def _empty(self, shape: Shape) -> Array:
        return self._shaped(empty(shape, self.dtype), shape)

    def _shaped(self, memory: Array, shape: Shape) -> Array:
        dense = memory.reshape(*from_standard(shape, self.layout))
        return dense.transpose(*to_standard(range(4), self.layout))

    def _in_memory_order(self, array: Array) -> Array:
        return array.transpose(*from_standard(range(4), self.layout))

    def _is_dense(self, array: Array) -> bool:
        return self._in_memory_order(array).is_contiguous

    def _matrix(self, array: Array) -> Array:
        """A row for each index of the first axis."""
        dense, rows = self._in_memory_order(array), array.shape[0]
        return dense.reshape(-1, rows).T if self.layout == "batch_last" else dense.reshape(rows, -1)


def in_turn(calls: Calls) -> Work:
    return lambda: [call() for call in calls]


def _rounded_up(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
