"""The two products that convolutions come down to, as GEMM variants with other operands."""

from dataclasses import dataclass, replace

from generator.expand import (
    CONSTANTS,
    Argument,
    Expr,
    Knob,
    Step,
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
from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.tiling import STAGE_DEPTH_BYTES, Tiling
from ...products.wgmma_split.product import HALF_SHARED_BYTES, MAX_CLUSTER
from ..shared.axes import Number, divisor, product
from ..shared.work import Work
from .cost import FILTER_PERCENT, Grid, Loads
from .gather import Gather, Images
from .kernels import SLICES, PersistentWindows, SpanLayout, SplitPixels, SplitWindows
from .redo import Dense, redo_arguments

# Fitted like those of cost.py. The picoseconds to store a sum: by the persistent kernel in 16 bits
# and in 32, and by the other one directly or through its general epilogue.
_DEFERRED_PS, _EXPOSED_PS, _DIRECT_PS, _GENERAL_PS = 26, 62, 110, 200
# What the persistent kernel takes besides for a sum, if the rows are not whole packets.
_RAGGED_PS = 60
# To start a block, and for each further one of a cluster's split.
_BLOCK_NS, _EXCHANGE_NS = 1000, 89
# Of the kernel that adds up slices, and for each of those.
_ADDING_NS, _PART_NS = 110, 100
# What the filter gradient's loads cost L2: those of the images, and all under a cluster's split.
_WINDOW_PERCENT, _SPLIT_PERCENT = 68, 128

# With more slices than this in one wave, further waves gain nothing.
_FEW_SLICES = 4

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

    def unloaded_rows(self, tiling: Tiling, columns: Expr, sharers: Number) -> Expr:
        """TMA is slow to fill rows with zeros, so a box ends soon after the filter's last column.
        The sums beyond hold anything, which f32_split would take for a reason to redo them."""
        is_short = ~expression(self.is_transposed) & (sharers == 1) & (tiling.element.planes == 1)
        return select(is_short, maximum(tiling.tile[1] - round_up(columns, 8), 0), 0)

    def padded_rows(self, tiling: Tiling, columns: Expr, unloaded_rows: Expr) -> Expr:
        """Those that TMA still fills with zeros in the last tile. Other groups take their place."""
        outside = round_up(columns, tiling.tile[1]) - columns
        own = select(conv.groups == 1, outside - unloaded_rows, 0)
        return select(self.is_transposed, outside // 64 * 64, own)

    def map(
        self,
        tiling: Tiling,
        gather: Gather,
        taps: Expr,
        columns: Expr,
        sharers: Number = 1,
        is_flat: Value = 0,
        box_taps: Value = 1,
        unloaded_rows: Number = 0,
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
                select(transposed, gather.span, tiling.tile[1] - unloaded_rows) // sharers,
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
    unloaded = define("unloaded_rows", filter.unloaded_rows(tiling, sums.columns, CLUSTER_M))
    filter_map = filter.map(
        tiling, gather, taps, sums.columns, CLUSTER_M, is_flat, unloaded_rows=unloaded
    )
    box_bytes = tiling.tile_m * span_bytes
    starts = [32 * i // span_bytes * box_bytes + 32 * i % span_bytes for i in range(SLICES)]
    elements = images.groups * sums.columns * taps * channels
    arguments = {
        **redo_arguments(gather, Dense(filter.pointer, elements, filter.has_zeros)),
        "map_b": filter_map,
        "unloaded_bytes": u32(unloaded * STAGE_DEPTH_BYTES),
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
    padded = filter.padded_rows(tiling, sums.columns, unloaded)
    loads = _Loads(gather, "map_a", tiling.tile_m // CLUSTER_N, step_boxes, filter_boxes, padded)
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
    outside = round_up(sums.rows, tiling.tile_m) - sums.rows
    padded = select(images.groups == 1, outside // 64 * tiling.tile_k, 0)
    pixels = tiling.tile_k // CLUSTER_M
    loads = _Loads(gather, "map_b", pixels, step_boxes, tiling.tile_m // 64, padded)
    return schedule.work(loads, arguments, 2 * pitch * gather.pixels)


@dataclass(frozen=True, eq=False)
class _Loads:
    """What a block asks of TMA in a step."""

    gather: Gather
    map_name: str
    box_pixels: Expr
    gathered_boxes: Expr
    other_boxes: Number
    padded_rows: Expr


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
            (
                (fills < 2) | (_FEW_SLICES * self.tiles * self.split > usable),
                "one wave of slices already leaves few SMs idle",
            ),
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
        cost = self._cost(main, loads, moved)
        if isinstance(self.slices, Expr):
            return Work([*steps, *reduction], requires, cost)
        return Work(steps, requires, cost)

    def _cost(self, main: Step, loads: _Loads, moved: Expr) -> dict[str, Value]:
        tiling, parts = self.tiling, self.split * self.slices
        resident: Number = 1
        if not isinstance(tiling, PersistentWindows):
            fitting = device.shared_bytes_per_sm // (expression(main.shared_bytes) + 1024)
            resident = minimum(fitting, tiling.blocks_per_sm)
        stages = main.arguments["stages"]
        assert isinstance(stages, Argument) and isinstance(stages.value, Value)
        grid = Grid(
            tiling=tiling,
            loads=self._asked_of_tma(loads),
            blocks=define("grid_blocks", self.tiles * parts),
            cluster=define("cluster_blocks", self.split * CLUSTER_M * CLUSTER_N),
            is_persistent=tiling.is_persistent,
            is_paired=PAIRING != 0,
            resident=resident,
            stages=stages.value,
        )
        if not isinstance(tiling, SplitPixels):
            running = minimum(self.tiles_m, device.sm_count * resident // (self.tiles_n * parts))
            moved += loads.gather.reread_bytes(running * tiling.tile_m)
        steps = grid.waves * ceil_div(self.blocks, parts) * tiling.element.planes
        partials = 4 * self.slices * self.sums.elements
        adding = _ADDING_NS + self.slices * _PART_NS + partials // device.bandwidth(140)
        return {
            **grid.cost(steps, self._ending_ns(), moved),
            "reduce": select(self.slices > 1, adding, 0),
        }

    def _asked_of_tma(self, loads: _Loads) -> Loads:
        (rows, columns), gather = self.tiling.tile, loads.gather
        if isinstance(self.tiling, SplitPixels):
            # A slice's tiles read the same pixels together, the more so the more there are. The
            # blocks of a split have no line in common, and they are each other's neighbours.
            unsplit = select(PAIRING == 0, 85 + 47 // (self.tiles_m * self.tiles_n), 104)
            l2_rows = rows // CLUSTER_N + columns * _WINDOW_PERCENT // (100 * CLUSTER_M)
            l2_rows = l2_rows * select(self.split > 1, _SPLIT_PERCENT, unsplit) // 100
        else:
            l2_rows = rows // CLUSTER_N + columns * FILTER_PERCENT // (100 * CLUSTER_M)
        pixels = loads.gathered_boxes * loads.box_pixels
        return Loads(
            l2_rows=l2_rows,
            # A narrow pixel takes almost as long as a full one.
            gathered_pixels=pixels * (200 + gather.span_bytes) // (200 + STAGE_DEPTH_BYTES),
            padded_rows=loads.padded_rows,
            padded_every=self.tiles_m if isinstance(self.tiling, SplitPixels) else self.tiles_n,
            boxes=loads.gathered_boxes + loads.other_boxes,
            warps=self.tiling.loaders,
        )

    def _ending_ns(self) -> Expr:
        """What a tile takes besides its steps. The persistent kernel hides most of that."""
        area, is_halves = self.tiling.tile_m * self.tiling.tile_n, size_of(self.sums.type) == 2
        if isinstance(self.tiling, PersistentWindows):
            is_ragged = self.sums.pitch * size_of(self.sums.type) % 16 != 0
            stored = self.tiling.tile_m * self.sums.columns // self.tiles_n
            storing = area * select(is_halves, _DEFERRED_PS, _EXPOSED_PS)
            return (storing + is_ragged * stored * _RAGGED_PS) // 1000
        is_direct = (self.split * self.slices == 1) & is_halves & (self.sums.columns % 8 == 0)
        storing = area * select(is_direct, _DIRECT_PS, _GENERAL_PS) // 1000
        return _BLOCK_NS + storing + (self.split - 1) * _EXCHANGE_NS
