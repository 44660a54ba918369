"""The same training step in eager PyTorch, with cuDNN's autotuning and without tf32."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .. import Array, _native
from .._layouts import Layout
from . import ours
from .networks import Conv, Dense, Inception, Layer, Network

LAYOUTS: tuple[Layout, ...] = ("channels_last", "channels_first")


class _Branches(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class _Flatten(nn.Module):
    """In the order of memory, so that nothing is copied."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.axes = (0, 2, 3, 1) if layout == "channels_last" else (0, 1, 2, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.axes).flatten(1) if x.ndim == 4 else x


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array.get()) if _native.is_emulator() else torch.from_dlpack(array)


def release_memory() -> None:
    """PyTorch would keep one network's memory from our side of the next."""
    torch.cuda.empty_cache()


class Training:
    """Starts from copies of `model`'s input and weights."""

    def __init__(self, network: Network, model: ours.Training, layout: Layout) -> None:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        self.layout = layout
        self._format = torch.channels_last if layout == "channels_last" else torch.contiguous_format
        self._flatten = _Flatten(layout)
        self.x = _tensor(model.x).clone(memory_format=self._format)
        self.labels = _tensor(model.labels).long()
        self.model = self._sequence(network.layers, map(_tensor, model.weights))
        self.optimizer = torch.optim.SGD(self.model.parameters(), ours.LEARNING_RATE)

    def find_gradients(self) -> Tensor:
        self.optimizer.zero_grad()
        scores = self.model(self.x)
        nn.functional.cross_entropy(scores, self.labels, reduction="sum").backward()
        return scores

    def step(self) -> None:
        self.find_gradients()
        self.optimizer.step()

    def passes(self) -> Iterator[dict[str, ours.Work]]:
        """For each layer, on the previous layer's output."""
        self.find_gradients()
        x = self.x
        for layer in self.model:
            y, weights = layer(x), list(layer.parameters())
            leaves = [x, *weights] if x.requires_grad else weights
            gradient = torch.randn_like(y)
            work: dict[str, ours.Work] = {
                "forward": partial(layer, x),
                "backward": partial(torch.autograd.grad, y, leaves, gradient, retain_graph=True),
            }
            if weights:
                work["update"] = torch.optim.SGD(weights, ours.LEARNING_RATE).step
            yield work
            x = y.detach().requires_grad_()

    def errors(self, model: ours.Training) -> tuple[float, float]:
        """Of the scores and of the worst weight gradient, relative and in the Frobenius norm."""

        def error(found: Tensor, expected: Tensor) -> Tensor:
            found = self._flatten(found) if expected.ndim == 2 else found
            return (found.float() - expected.float()).norm() / (expected.float().norm() + 1e-30)

        scores = self.find_gradients().detach()
        pairs = zip(map(_tensor, model.gradients), self.model.parameters(), strict=True)
        gradients = torch.stack([error(found, weight.grad) for found, weight in pairs])
        return float(error(_tensor(model.scores), scores)), float(gradients.max())

    def _sequence(self, layers: Sequence[Layer], weights: Iterator[Tensor]) -> Any:
        return nn.Sequential(*(self._module(layer, weights) for layer in layers))

    def _module(self, layer: Layer, weights: Iterator[Tensor]) -> Any:
        if isinstance(layer, Inception):
            return _Branches(self._sequence(branch, weights) for branch in layer.branches)
        if isinstance(layer, Dense):
            weight = self._flatten(next(weights)).clone(memory_format=torch.contiguous_format)
            linear = nn.Linear(weight.shape[1], layer.channels, bias=False, device="meta")
            linear.weight = nn.Parameter(weight)
            return nn.Sequential(
                self._flatten, linear, nn.ReLU(True) if layer.relu else nn.Identity()
            )
        geometry = layer.window, layer.stride, layer.padding
        if isinstance(layer, Conv):
            weight = next(weights).clone(memory_format=self._format)
            conv = nn.Conv2d(weight.shape[1], layer.channels, *geometry, bias=False, device="meta")
            conv.weight = nn.Parameter(weight)
            return nn.Sequential(conv, nn.ReLU(True))
        return (nn.MaxPool2d if layer.mode == "max" else nn.AvgPool2d)(*geometry)
