"""The three passes, each as two transforms, one product for each plane, and a transform back."""

from dataclasses import dataclass, replace

from generator.expand import Step, Value, Workspace, ceil_div, conv, define, select

from ..transforms.algorithm import Algorithm, transposed
from ..transforms.planes import Planes, Tiles, Transform, either
from ..transforms.tensors import (
    FILTER,
    INPUT_GRADIENT,
    OUTPUT,
    PADDED_INPUT,
    SKIPPED_H,
    SKIPPED_W,
    STRIDES_H,
    STRIDES_W,
)

# Planes run along the channels in this layout, and along the tiles in the others, so that
# neighbouring threads of a transform take neighbouring addresses.
CHANNELS_LAST = conv.layout == "channels_last"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pass:
    error_growth: int
    before: list[Step]
    product: dict[str, Value]  # GEMM's variables.
    after: Step
    cost: dict[str, Value]
    planes: list[Planes]


def _tiled(algorithm: Algorithm, height: Value, width: Value, *tensors: Tiles) -> list[Tiles]:
    tiles_h = define("tiles_h", ceil_div(height, algorithm.m))
    tiles_w = define("tiles_w", ceil_div(width, algorithm.m))
    interleave = select(conv.layout == "batch_last", conv.n, 1)
    return [replace(x, tiles_h=tiles_h, tiles_w=tiles_w, interleave=interleave) for x in tensors]


def _transform(algorithm: Algorithm, matrix: str, *, back: bool = False) -> Transform:
    entries = getattr(algorithm, matrix)
    name = f"f{algorithm.m}x{algorithm.r}_{matrix}"
    return Transform(name, transposed(entries) if back else entries, algorithm.m)


def _matrices(count: int, a: Planes, b: Planes, d: Planes) -> dict[str, Value]:
    return {
        "batch": count,
        "m": d.rows,
        "n": d.pitch,
        **{f"ld{x}": planes.pitch for x, planes in zip("abcd", (a, b, d, d), strict=True)},
        **{f"stride_{x}": planes.elements for x, planes in zip("abd", (a, b, d), strict=True)},
    }


def _moving(*activations: Planes) -> dict[str, Value]:
    time = sum(planes.nanoseconds() for planes in activations)
    # In this layout a warp's pixels are a tile apart.
    return {"transforms": time, "scatter": select(conv.layout == "channels_first", time // 2, 0)}


def data_pass(algorithm: Algorithm, is_split: bool) -> Pass:
    """Forward; or the input gradient, which is the same with a flipped filter.

    For f32_split, which takes only channels_last, the transforms write what its kernel reads.
    """
    count, last_tap = algorithm.size**2, algorithm.r - 1
    forward = conv.pass_ == "forward"
    output_gradient = replace(
        OUTPUT,
        origin_h=SKIPPED_H - last_tap,
        origin_w=SKIPPED_W - last_tap,
    )
    flipped = replace(
        FILTER,
        origin_h=conv.stride_h * last_tap,
        origin_w=conv.stride_w * last_tap,
        step_h=-conv.stride_h,
        step_w=-conv.stride_w,
    )
    source_tiles, result_tiles = _tiled(
        algorithm,
        select(forward, conv.p, STRIDES_H),
        select(forward, conv.q, STRIDES_W),
        either(forward, PADDED_INPUT, output_gradient),
        either(forward, OUTPUT, INPUT_GRADIENT),
    )
    source = Planes("source", source_tiles, count, CHANNELS_LAST, is_split)
    taps_along_c = forward if is_split else forward != CHANNELS_LAST
    taps = Planes("taps", either(forward, FILTER, flipped), count, taps_along_c, is_split)
    sums = Planes("sums", result_tiles, count, CHANNELS_LAST)
    source_memory, sums_memory = Workspace("source", source.size), Workspace("sums", sums.size)
    taps_memory = conv.prepared_filter(taps.size)

    by_tiles = _matrices(count, source, taps, sums)
    by_channels = _matrices(count, taps, source, sums)
    by_tiles |= {"a": source_memory, "b": taps_memory, "k": source.pitch}
    by_channels |= {"a": taps_memory, "b": source_memory, "k": source.rows}
    product: dict[str, Value] = {
        x: select(CHANNELS_LAST, by_tiles[x], by_channels[x]) for x in by_tiles
    }
    if is_split:
        product = {**by_tiles, "transpose_b": 1, "repack_a": 0, "repack_b": 0}
    operand = select(forward, conv.input, conv.output_gradient)
    return Pass(
        error_growth=algorithm.error_growth(algorithm.outputs, algorithm.taps),
        before=[
            taps.spread(_transform(algorithm, "taps"), conv.filter, taps_memory, narrow=1),
            source.spread(_transform(algorithm, "inputs"), operand, source_memory),
        ],
        product={**product, "d": sums_memory},
        after=sums.collect(_transform(algorithm, "outputs", back=True), sums_memory),
        cost={
            **_moving(source, sums),
            "filter": select(conv.constant_filter, 0, taps.nanoseconds()),
        },
        planes=[source, taps, sums],
    )


def filter_pass(algorithm: Algorithm) -> Pass:
    count = algorithm.size**2
    input_tiles, output_tiles = _tiled(algorithm, conv.p, conv.q, PADDED_INPUT, OUTPUT)
    inputs = Planes("inputs", input_tiles, count, CHANNELS_LAST)
    outputs = Planes("outputs", output_tiles, count, CHANNELS_LAST)
    sums = Planes("sums", FILTER, count, along_channels=1)
    a, b = Workspace("outputs", outputs.size), Workspace("inputs", inputs.size)
    d = Workspace("sums", sums.size)
    return Pass(
        error_growth=algorithm.error_growth(algorithm.taps, algorithm.outputs),
        before=[
            inputs.spread(_transform(algorithm, "inputs"), conv.input, b),
            outputs.spread(_transform(algorithm, "outputs"), conv.output_gradient, a),
        ],
        product={
            **_matrices(count, outputs, inputs, sums),
            **{"a": a, "b": b, "d": d},
            "k": select(CHANNELS_LAST, inputs.rows, inputs.pitch),
            "transpose_a": CHANNELS_LAST,
            "transpose_b": ~CHANNELS_LAST,
        },
        after=sums.collect(_transform(algorithm, "taps", back=True), d),
        cost={**_moving(inputs, outputs), "filter": sums.nanoseconds()},
        planes=[inputs, outputs, sums],
    )
