"""The networks of nervanagpu's benchmark. As there, no layer has a bias."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .._layouts import Shape
from .._pooling import Mode


@dataclass(frozen=True)
class Conv:
    """With ReLU."""

    channels: int
    window: int
    stride: int = 1
    padding: int = 0


@dataclass(frozen=True)
class Dense:
    channels: int
    relu: bool = True


@dataclass(frozen=True)
class Pool:
    window: int
    stride: int
    padding: int = 0
    mode: Mode = "max"


@dataclass(frozen=True)
class Inception:
    branches: Sequence[Sequence[Conv | Pool]]


Layer: TypeAlias = Conv | Dense | Pool | Inception


@dataclass(frozen=True)
class Network:
    input: Shape  # n, c, h, w, like every shape here.
    layers: Sequence[Layer]


def output_shape(layers: Sequence[Layer], shape: Shape) -> Shape:
    for layer in layers:
        n, channels, *image = shape
        if isinstance(layer, Dense):
            shape = n, layer.channels, 1, 1
        elif isinstance(layer, Inception):
            ends = [output_shape(branch, shape) for branch in layer.branches]
            shape = n, sum(end[1] for end in ends), *ends[0][2:]
        else:
            image = [
                (each + 2 * layer.padding - layer.window) // layer.stride + 1 for each in image
            ]
            shape = n, layer.channels if isinstance(layer, Conv) else channels, *image
    return shape


def weight_shapes(layers: Sequence[Layer], shape: Shape) -> list[tuple[Shape, Shape]]:
    """Each with the shape of its layer's output. A dense layer's filter covers its input."""
    found = []
    for layer in layers:
        output = output_shape([layer], shape)
        if isinstance(layer, Inception):
            found += [each for branch in layer.branches for each in weight_shapes(branch, shape)]
        elif not isinstance(layer, Pool):
            window = (layer.window,) * 2 if isinstance(layer, Conv) else shape[2:]
            found.append(((layer.channels, shape[1], *window), output))
        shape = output
    return found


def forward_operations(layers: Sequence[Layer], shape: Shape) -> int:
    pairs = weight_shapes(layers, shape)
    return sum(2 * math.prod(weight[1:]) * math.prod(output) for weight, output in pairs)


def _same(window: int, *channels: int) -> list[Conv]:
    return [Conv(each, window, 1, window // 2) for each in channels if each]


def _vgg(*stages: Sequence[int]) -> Network:
    layers: list[Layer] = []
    for stage in stages:
        layers += [*_same(3, *stage), Pool(2, 2)]
    return Network((64, 3, 224, 224), [*layers, *_CLASSIFIER])


def _block(
    direct: int, first: Shape, second: Sequence[Conv], pooled: int, mode: Mode = "max"
) -> Inception:
    branches: list[Sequence[Conv | Pool]] = [
        _same(1, direct),
        [*_same(1, first[0]), *_same(3, first[1])],
        second,
        [Pool(3, 1, 1, mode), *_same(1, pooled)],
    ]
    return Inception([branch for branch in branches if branch])


def _block1(direct: int, first: Shape, second: Shape, pooled: int) -> Inception:
    return _block(direct, first, [*_same(1, second[0]), *_same(5, second[1])], pooled)


def _block2(direct: int, first: Shape, second: Shape, mode: Mode, pooled: int) -> Inception:
    deep = [*_same(1, second[0]), *_same(3, second[1], second[1])]
    return _block(direct, first, deep, pooled, mode)


def _googlenet(*blocks: Layer) -> Network:
    stem: list[Layer] = [Conv(64, 7, 2, 3), _HALVE, *_same(1, 64), *_same(3, 192), _HALVE]
    return Network(
        (128, 3, 224, 224), [*stem, *blocks, Pool(7, 1, 0, _AVERAGE), Dense(1000, False)]
    )


_CLASSIFIER = Dense(3072), Dense(3072), Dense(1000, False)
_HALVE = Pool(3, 2, 1)
_AVERAGE: Mode = "average_with_padding"

NETWORKS = {
    "alexnet": Network(
        (128, 3, 224, 224),
        [
            Conv(64, 11, 4, 2), Pool(3, 2), *_same(5, 192), Pool(3, 2),
            *_same(3, 384, 256, 256), Pool(3, 2), *_CLASSIFIER,
        ],
    ),
    "overfeat": Network(
        (128, 3, 231, 231),
        [
            Conv(96, 11, 4), Pool(2, 2), Conv(256, 5), Pool(2, 2),
            *_same(3, 512, 1024, 1024), Pool(2, 2), *_CLASSIFIER,
        ],
    ),
    "vgg-a": _vgg([64], [128], [256] * 2, [512] * 2, [512] * 2),
    "vgg-e": _vgg([64] * 2, [128] * 2, [256] * 4, [512] * 4, [512] * 4),
    "googlenet1": _googlenet(
        _block1(64, (96, 128), (16, 32), 32),
        _block1(128, (128, 192), (32, 96), 64),
        _HALVE,
        _block1(192, (96, 208), (16, 48), 64),
        _block1(160, (112, 224), (24, 64), 64),
        _block1(128, (128, 256), (24, 64), 64),
        _block1(112, (144, 288), (32, 64), 64),
        _block1(256, (160, 320), (32, 128), 128),
        _HALVE,
        _block1(256, (160, 320), (32, 128), 128),
        _block1(384, (192, 384), (48, 128), 128),
    ),
    "googlenet2": _googlenet(
        _block2(64, (64, 64), (64, 96), _AVERAGE, 32),
        _block2(64, (64, 96), (64, 96), _AVERAGE, 64),
        _block2(0, (128, 160), (64, 96), "max", 0),
        Conv(576, 2, 2),
        _block2(224, (64, 96), (96, 128), _AVERAGE, 128),
        _block2(192, (96, 128), (96, 128), _AVERAGE, 128),
        _block2(160, (128, 160), (128, 160), _AVERAGE, 96),
        _block2(96, (128, 192), (160, 192), _AVERAGE, 96),
        _block2(0, (128, 192), (192, 256), "max", 0),
        Conv(1024, 2, 2),
        _block2(352, (192, 320), (160, 224), _AVERAGE, 128),
        _block2(352, (192, 320), (192, 224), "max", 128),
    ),
}  # fmt: skip
