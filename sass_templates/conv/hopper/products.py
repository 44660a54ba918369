"""The two products that convolutions come down to, as GEMM variants with other operands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from generator.expand import (
    CONSTANTS,
    Argument,
    Expr,
    Knob,
    Value,
    Workspace,
    ceil_div,
    conv,
    define,
    device,
    maximum,
    minimum,
    round_up,
    select,
    size_of,
    tensor_map,
    u32,
)
from generator.expand.expression import expression

from ...common.nested_gemm import nested
from ...products.hopper.cost import DRAM_BYTES_PER_NS
from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.tiling import STAGE_DEPTH_BYTES, Tiling
from ...products.wgmma_split.product import HALF_SHARED_BYTES, MAX_CLUSTER
from ..shared.axes import Number, divisor, product
from ..shared.work import Work
from .gather import Gather, Images
from .kernels import SLICES, PersistentWindows, SpanLayout, SplitPixels, SplitWindows
from .redo import Dense, redo_arguments

# Estimates of what one SM's loads take, when all SMs are loading.
L2_BYTES_PER_NS_PER_SM = device.per_ns(31.4)
# Of equal times, the variant that moves less through L2 should win.
L2_TIE_BYTES_PER_NS = 10 * device.sm_count * L2_BYTES_PER_NS_PER_SM
GATHERED_PIXELS_PER_US = device.per_ns(454.6)
BOX_ISSUE_NS = 130
# For each part that the second kernel of a split adds.
PART_NS = 60

Windows = PersistentWindows | SplitWindows

# 1: two tiles one above the other share B. 2: two side by side share A. 0: neither.
PAIRING = Knob("pairing", [0, 1, 2])
CLUSTER_M, CLUSTER_N = select(PAIRING == 1, 2, 1), select(PAIRING == 2, 2, 1)


class Sums:
    """Where a product's `groups` matrices go: through the epilogue into the result if `is_direct`,
    and otherwise as f32 into a slice, with rows padded to quads."""

    def __init__(
        self,
        rows: Number,
        columns: Number,
        groups: Number,
        is_direct: Value,
        *,
        are_groups_stacked: bool = False,
        bias: Expr = conv.bias,
    ) -> None:
        self.rows, self.columns = define("rows", rows), define("columns", columns)
        self.groups, self.bias = groups, bias
        self.is_staged = define("is_staged", ~expression(is_direct))
        self.width = define("width", round_up(self.columns, select(self.is_staged, 4, 1)))
        self.pitch = self.width if are_groups_stacked else groups * self.width
        self.group_stride = self.rows * self.width if are_groups_stacked else self.width
        self.elements = groups * self.rows * self.width
        self.slice = Workspace("sums", self.is_staged * self.elements * 4)
        self.type = self._direct(conv.type_result, "f32")

    def _direct(self, value: Value, otherwise: Value = 0) -> Expr:
        return select(self.is_staged, otherwise, value)

    def problem(self) -> dict[str, Value]:
        """This product as the fields of a GEMM."""
        direct, stride = self._direct, select(self.groups > 1, self.group_stride, 0)
        return {
            "m": self.rows, "n": self.columns, "batch": self.groups,
            "d": direct(conv.result, self.slice), "align_d": direct(conv.align_result, 16),
            "ldd": self.pitch, "stride_d": stride, "type_d": self.type,
            "c": conv.addend, "ldc": self.pitch, "stride_c": stride, "type_c": self.type,
            "alpha": direct(conv.alpha, 1), "alpha_pointer": direct(conv.alpha_pointer, conv.null),
            "beta": direct(conv.beta), "beta_pointer": direct(conv.beta_pointer, conv.null),
            "bias": self.bias, "type_bias": self.type,
            "bias_axis": direct(select(conv.has_bias, CONSTANTS["per_column"], 0)),
            "activation": direct(conv.activation),
        }  # fmt: skip


@dataclass(frozen=True, eq=False)
class Filter:
    """Channels-last, as (column, tap, channel). With `is_transposed` it is the caller's own, which
    to the input gradient is (channel, tap, column), with the taps running backwards."""

    pointer: Expr
    is_transposed: Value = 0
    # Whether zeros stand where a pixel of the images is no term of a column.
    has_zeros: Value = 0

    def map(
        self,
        tiling: Tiling,
        gather: Gather,
        taps: Expr,
        columns: Expr,
        sharers: Number = 1,
        is_flat: Value = 0,
        box_taps: Value = 1,
    ) -> Argument:
        """The filter's tensor map. With `is_flat`, all taps' channels count as one tap's."""
        size, transposed = tiling.element.size, self.is_transposed
        inner = select(transposed, columns, gather.channels)
        matrices = tiling.element.planes * gather.images.groups
        return tensor_map(
            self.pointer,
            element=tiling.element.map_type,
            extents=[
                select(is_flat, taps * inner, inner),
                matrices * select(transposed, conv.group_k, columns),
                select(is_flat, 1, taps),
            ],
            strides=[taps * inner * size, inner * size],
            box=[
                select(transposed, tiling.b_span // size, tiling.tile_k),
                select(transposed, gather.span, tiling.tile[1]) // sharers,
                box_taps,
            ],
            swizzle=select(transposed, tiling.b_span, STAGE_DEPTH_BYTES),
        )


def sum_over_windows(tiling: Windows, images: Images, filter: Filter, sums: Sums) -> Work:
    """sums[pixel, column] = Σ images[pixel + tap, channel] · filter[column, tap, channel]"""
    size, transposed = tiling.element.size, filter.is_transposed
    gather = Gather(images, tiling.element, may_overhang=images.groups == 1)
    channels, taps, span_bytes = gather.channels, gather.taps, gather.span_bytes
    step_boxes = STAGE_DEPTH_BYTES // span_bytes
    blocks = define("blocks", ceil_div(taps * gather.tap_boxes, step_boxes))
    is_flat = define("is_flat", (step_boxes > 1) & ~expression(transposed))
    filter_map = filter.map(tiling, gather, taps, sums.columns, CLUSTER_M, is_flat)
    box_bytes = tiling.tile_m * span_bytes
    starts = [32 * i // span_bytes * box_bytes + 32 * i % span_bytes for i in range(SLICES)]
    elements = images.groups * sums.columns * taps * channels
    arguments = {
        **redo_arguments(gather, Dense(filter.pointer, elements, filter.has_zeros)),
        "map_b": filter_map,
        "form": u32(select(transposed, 2, 0)),
        "step_boxes": u32(step_boxes),
        "group_columns": u32(sums.columns),
        "warpgroup_bytes": u32(64 * span_bytes),
        **divisor("tap_steps", select(is_flat, blocks, gather.tap_boxes)),
        **SpanLayout.arguments(span_bytes, 16, starts),
    }
    schedule = _Schedule(tiling, sums, blocks)
    if isinstance(tiling, SplitWindows):
        schedule.split_in_clusters([1, 2, 3, 4, 6, 8])
    filter_boxes = select(transposed, step_boxes * (2 * tiling.tile_n // tiling.b_span), 1)
    loads = _Loads(gather, "map_a", tiling.tile_m // CLUSTER_N, step_boxes, filter_boxes)
    return schedule.work(loads, arguments, tiling.element.planes * elements * size)


def sum_over_pixels(
    tiling: SplitPixels,
    images: Images,
    gradient: Expr,
    group_rows: Number,
    sums: Sums,
    has_zeros: Value = 0,
) -> Work:
    """sums[row, (tap, channel)] = Σ gradient[pixel, row] · images[pixel + tap, channel]

    A pixel of the gradient has `group_rows` elements for each group."""
    has_one_tap = product(x.taps for x in images.windows) == 1
    gather = Gather(images, tiling.element, may_overhang=has_one_tap)
    plane = images.groups * group_rows
    pitch = tiling.element.planes * plane
    gradient_map = tensor_map(
        gradient,
        element=tiling.element.map_type,
        extents=[pitch, gather.pixels, 1],
        strides=[2 * pitch, 2 * pitch],
        box=[64, tiling.tile_k // CLUSTER_N, 1],
        swizzle=STAGE_DEPTH_BYTES,
    )
    step_boxes, span_bytes = tiling.tile_n // gather.span, gather.span_bytes
    starts = [16 * i * span_bytes for i in range(SLICES)]
    arguments = {
        **redo_arguments(gather, Dense(gradient, plane, has_zeros)),
        "gradient_pitch": u32(pitch),
        "map_a": gradient_map,
        "form": u32(3),
        "step_boxes": u32(step_boxes),
        "group_rows": u32(group_rows),
        **SpanLayout.arguments(span_bytes, tiling.tile_k * span_bytes, starts),
    }
    schedule = _Schedule(tiling, sums, define("blocks", ceil_div(gather.pixels, tiling.tile_k)))
    schedule.split_in_clusters([1, 2, 4, 8])
    schedule.split_among_clusters()
    loads = _Loads(gather, "map_b", tiling.tile_k // CLUSTER_M, step_boxes, tiling.tile_m // 64)
    return schedule.work(loads, arguments, 2 * pitch * gather.pixels)


@dataclass(frozen=True, eq=False)
class _Loads:
    """What a block asks of TMA in a step."""

    gather: Gather
    map_name: str
    box_pixels: Expr
    gathered_boxes: Expr
    other_boxes: Number


class _Schedule:
    """How a product's tiles, and the `blocks` steps of its sum, are spread over the GPU."""

    def __init__(self, tiling: Windows | SplitPixels, sums: Sums, blocks: Expr) -> None:
        self.tiling, self.sums, self.blocks = tiling, sums, blocks
        self.tiles_m = ceil_div(sums.rows, tiling.tile_m)
        self.tiles_n = ceil_div(sums.columns, tiling.tile_n)
        tiles = round_up(self.tiles_m, CLUSTER_M) * round_up(self.tiles_n, CLUSTER_N) * sums.groups
        self.tiles = define("tiles", tiles)
        self.split: Number = 1
        self.slices: Number = 1
        self.requires: list[tuple[Value, str]] = []

    def split_in_clusters(self, counts: list[int]) -> None:
        self.split = split = Knob("split", counts)
        has_room = (split == 1) | (self.tiles * split <= 4 * conv.sm_count)
        self.requires += [
            (has_room, "the GPU is full without a split"),
            (split <= self.blocks, "each part of the sum must have a step"),
            (
                split * CLUSTER_M * CLUSTER_N <= MAX_CLUSTER,
                f"a cluster has at most {MAX_CLUSTER} blocks",
            ),
        ]

    def split_among_clusters(self) -> None:
        """Into as many slices as fill the GPU so many times. 0 needs no workspace."""
        fills = Knob("fills", [0, 1, 2, 3])
        cluster = self.split * CLUSTER_M * CLUSTER_N
        # Large clusters leave some SMs of each GPC idle.
        usable = conv.sm_count * select(cluster <= 2, 100, 91) // 100
        wanted = fills * usable // (self.tiles * self.split)
        self.slices = define("slices", maximum(minimum(wanted, self.blocks // self.split), 1))
        is_new = (fills == 0) | ((wanted > 1) & (wanted <= self.blocks // self.split))
        self.requires += [
            (is_new, "the sum must make that many slices, and more than one"),
            ((fills == 0) | (self.sums.groups < 65536), "slices take under 65536 groups"),
        ]

    def work(self, loads: _Loads, arguments: dict[str, Argument], other_bytes: Expr) -> Work:
        tiling, sums, gather = self.tiling, self.sums, loads.gather
        parts = self.split * self.slices
        half_stages = HALF_SHARED_BYTES // (STAGE_DEPTH_BYTES * (tiling.tile_m + tiling.tile_n))
        planes = tiling.element.planes
        gemm = nested(
            tiling.variant(),
            **sums.problem(),
            **({"occupancy": 1} if half_stages < max(tiling.loaders, planes) else {}),
            k=self.blocks * tiling.tile_k,
            a_rows=tiling.tile_m,
            pairing=PAIRING,
            band_rows=2048,
            parts=parts,
            split=self.split,
            slices=self.slices,
        )
        _, main, *reduction = gemm.steps
        common = {
            **main.arguments,
            **gather.pixel_arguments(),
            **gather.box_arguments(),
            **arguments,
        }
        del common["a_layers"], common["b_layers"]
        steps = gather.with_map(replace(main, arguments=common), loads.map_name, loads.box_pixels)
        lines = planes * sums.groups * sums.columns
        counts = maximum(self.tiles * parts * 8, self.blocks * 8, lines)
        requires = [
            *gather.requires(),
            *self.requires,
            (
                (self.tiles_m >= CLUSTER_M) & (self.tiles_n >= CLUSTER_N),
                "a cluster must not have more tiles than the result",
            ),
            (counts < MAX_EXTENT, "there must be under 2^28 tiles and steps"),
        ]
        moved = gather.bytes + other_bytes + sums.elements * size_of(sums.type)
        cost = self._cost(gemm.cost, loads, moved)
        if isinstance(self.slices, Expr):
            return Work([*steps, *reduction], requires, cost)
        return Work(steps, requires, cost)

    def _cost(self, of_gemm: Mapping[str, Value], loads: _Loads, moved: Expr) -> dict[str, Value]:
        tiling, parts = self.tiling, self.split * self.slices
        step_bytes = STAGE_DEPTH_BYTES * (tiling.tile_m // CLUSTER_N + tiling.tile_n // CLUSTER_M)
        step_ns = maximum(
            step_bytes // L2_BYTES_PER_NS_PER_SM,
            loads.gathered_boxes * loads.box_pixels * 1000 // GATHERED_PIXELS_PER_US,
            (loads.gathered_boxes + loads.other_boxes) * BOX_ISSUE_NS // tiling.loaders,
        )
        blocks = ceil_div(self.tiles * parts, conv.sm_count) * ceil_div(self.blocks, parts)
        steps = blocks * tiling.element.planes
        main_loop = define("main_loop_ns", of_gemm["main_loop"])
        busy = define("busy_ns", maximum(steps * step_ns, main_loop))
        memory = define("memory_ns", moved // DRAM_BYTES_PER_NS)
        return {
            **{name: of_gemm[name] for name in ("launch", "l2_traffic", "epilogue")},
            "main_loop": main_loop,
            "loads": busy - main_loop,
            "memory": maximum(memory - busy, 0),
            "contention": minimum(memory, busy) // 6,
            "reduce": (self.slices - 1) * PART_NS + expression(of_gemm.get("reduce", 0)),
        }
