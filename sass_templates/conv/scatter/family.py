"""Hopper's tensor cores for results that are not one matrix: other layouts, strided gradients."""

from dataclasses import dataclass, field, replace
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    conv,
    define,
    device,
    i32,
    maximum,
    minimum,
    reject_unless,
    round_up,
    select,
    size_of,
    u32,
)
from generator.expand.expression import expression

from ...common.portable import CODES
from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.tiling import (
    K_MAJOR,
    MAX_SHARED_BYTES,
    STAGE_DEPTH_BYTES,
    Tiling,
    WgmmaForm,
)
from ...products.wgmma_split.product import HALF_SHARED_BYTES
from ..hopper import scans
from ..hopper.base import as_variant
from ..hopper.cost import FILTER_PERCENT, Grid, Loads
from ..hopper.gather import Gather
from ..shared.axes import BATCH_LAST, CHANNELS_LAST, SPATIAL, WINDOWS, Axis, Digit, product
from ..shared.epilogue import epilogue_arguments
from ..shared.work import Work

# From a block's start to its first full stage. The picoseconds to store a sum.
_START_NS, _GENERAL_PS = 1200, 180
# Estimates of the same for a plain result, with its channels last and otherwise.
_QUAD_PS, _SINGLE_PS = 100, 130

# Two tiles, one above the other, can share the filter.
CLUSTER = Knob("pairing", [1, 0]) + 1


@dataclass(frozen=True)
class ConvScatter(Tiling):
    type: Literal["f16", "bf16", "tf32"]
    computes: Literal["forward", "input_gradient"] = field(kw_only=True)
    # A product's fields, which a spec cannot set here.
    epilogue: None = field(default=None, init=False)
    rounding: Literal["nearest"] = field(default="nearest", init=False)

    is_persistent = False

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.tile_n in (64, 128, 256), "a tile has 64, 128 or 256 columns")

    @property
    def forms(self) -> list[WgmmaForm]:
        return [form for form in super().forms if form.a is K_MAJOR]

    @property
    def threads(self) -> int:
        return 32 * (self.consumer_warps + 1)

    @property
    def blocks_per_sm(self) -> int:
        """Where two fit, one multiplies while the other stores."""
        return 2 if self.tile_n <= 128 else 1

    @property
    def partial_pitch(self) -> int:
        return 4 * (self.tile_n + 8)

    def variant(self) -> Variant:
        is_forward = self.computes == "forward"
        scan = scans.forward(self) if is_forward else _without_padding(scans.input_gradient(self))
        return as_variant("conv_scatter", self, self.computes, scan.work + self._multiplying(scan))

    def _multiplying(self, scan: scans.Scan) -> Work:
        gather = Gather(scan.images, self.element, may_overhang=None)
        tiles_m = round_up(ceil_div(gather.pixels, self.tile_m), CLUSTER)
        tiles_n = ceil_div(scan.columns, self.tile_n)
        tiles = define("phase_tiles", tiles_m * tiles_n * conv.groups)
        phases = product(scan.phases)
        grid = define("grid", tiles * phases)
        # On an H100, half a wave for each phase evens out the end. More spoils the reuse in L2.
        half_wave = ceil_div(conv.sm_count * self.blocks_per_sm, 2)
        tail = define("tail_clusters", minimum(tiles, half_wave) // CLUSTER)
        stage_bytes = (self.tile_m + self.tile_n) * STAGE_DEPTH_BYTES
        fixed_bytes = self.barrier_bytes + 8 * self.tile_m
        budget = HALF_SHARED_BYTES if self.blocks_per_sm == 2 else MAX_SHARED_BYTES
        stages = (budget - fixed_bytes) // stage_bytes
        ring_bytes = max(stages * stage_bytes, self.tile_m * self.partial_pitch)
        rows = Axis("row", [*scan.rows, Digit(conv.n, n=1)])
        unloaded = define("unloaded_rows", scan.filter.unloaded_rows(self, scan.columns, CLUSTER))
        arguments = {
            "map_b": scan.filter.map(
                self, gather, conv.taps, scan.columns, CLUSTER, unloaded_rows=unloaded
            ),
            "direction": i32(scan.direction),
            **gather.pixel_arguments(),
            **scan.result.arguments(scan.origin),
            **rows.arguments(),
            **epilogue_arguments(),
            **{f"phases_{x}": u32(count) for x, count in zip(SPATIAL, scan.phases, strict=True)},
            **{f"first_shift_{x}": u32(by) for x, by in zip(SPATIAL, scan.shifts, strict=True)},
            **{f"last_tap_{x.name}": u32(x.taps - 1) for x in WINDOWS},
            **_integers(
                form=select(scan.filter.is_transposed, 2, 0),
                k_blocks=gather.tap_boxes, stages=stages, stage_bytes=stage_bytes,
                ring_bytes=ring_bytes, a_bytes=self.tile_m * STAGE_DEPTH_BYTES,
                cluster_m=CLUSTER, cluster_n=1, a_sharers=1, b_sharers=2 * CLUSTER - 1,
                tiles_n=tiles_n, groups=conv.groups, group_columns=scan.columns,
                is_plain=_is_plain(scan), unloaded_bytes=unloaded * STAGE_DEPTH_BYTES,
                phases=phases, tail_clusters=tail, tail_start=grid // CLUSTER - tail * phases,
            ),
        }  # fmt: skip
        kernel = Kernel(
            f"conv_scatter_{self.type}_{self.tile_m}x{self.tile_n}x{self.tile_k}",
            "conv/scatter/conv.ptx.j2",
            "sm_90a",
            {"g": self, "codes": CODES, "rows": rows.operands()},
        )
        step = Step(
            kernel=kernel,
            grid=[grid],
            block=[self.threads],
            cluster=[CLUSTER],
            shared_bytes=fixed_bytes + ring_bytes,
            dependent=1,
            arguments=arguments,
        )
        has_whole_blocks = (conv.groups == 1) | (scan.summed % self.tile_k == 0)
        requires: list[tuple[Value, str]] = [
            *gather.requires(),
            (has_whole_blocks, f"a group must sum over a multiple of {self.tile_k} channels"),
            (
                maximum(8 * grid, conv.c, conv.k, conv.taps * gather.channels) < MAX_EXTENT,
                "there are too many tiles",
            ),
        ]
        steps = gather.with_map(step, "map_a", self.tile_m)
        return Work(steps, requires, self._cost(scan, gather, tiles, grid, stages))

    def _cost(
        self, scan: scans.Scan, gather: Gather, tiles: Expr, blocks: Expr, stages: int
    ) -> dict[str, Value]:
        unloaded = scan.filter.unloaded_rows(self, scan.columns, CLUSTER)
        grid = Grid(
            tiling=self,
            loads=Loads(
                l2_rows=self.tile_m + self.tile_n * FILTER_PERCENT // (100 * CLUSTER),
                gathered_pixels=self.tile_m,
                padded_rows=scan.filter.padded_rows(self, scan.columns, unloaded),
                padded_every=ceil_div(scan.columns, self.tile_n),
                boxes=1 + select(scan.filter.is_transposed, self.tile_n // 64, 1),
                warps=1,
            ),
            is_paired=CLUSTER > 1,
            blocks=blocks,
            cluster=CLUSTER,
            resident=self.blocks_per_sm,
            stages=stages,
        )
        taps = product(ceil_div(x.taps, by) for x, by in zip(WINDOWS, scan.phases, strict=True))
        longest = taps * gather.tap_boxes
        # Phases differ in length, so the last to start ends about half of one after the average.
        average = tiles * conv.taps * gather.tap_boxes // conv.sm_count
        uneven = maximum(average + longest // 2, longest)
        steps = select(blocks > tiles, uneven, grid.waves * longest)
        per_sum = select(_is_plain(scan), select(CHANNELS_LAST, _QUAD_PS, _SINGLE_PS), _GENERAL_PS)
        ending = _START_NS + self.tile_m * self.tile_n * per_sum // 1000
        results = conv.n * conv.groups * scan.columns * product(scan.result.extents)
        written = results * size_of(conv.type_result)
        # With the batch last, each result lands in a sector of its own. Beyond L2, DRAM reads that
        # sector and writes it back.
        bytes_each = select(
            BATCH_LAST & (conv.n > 1), select(2 * written > conv.l2_bytes, 64, 16), 0
        )
        # With channels first, the phases along w each write a part of every sector.
        again = select(conv.layout == "channels_first", written * (scan.phases[0] - 1), 0)
        moved = gather.bytes + written
        terms = {name: expression(x) for name, x in grid.cost(steps, ending, moved).items()}
        # A block's start and stores half hide behind its neighbour's loads, unless those are few.
        loading = maximum(terms["main_loop"] + terms["loads"], moved // device.bytes_per_ns)
        return {
            **terms,
            "short_blocks": maximum((terms["epilogue"] - ending) // 2 - loading, 0),
            # One warp that loads a short ring hides less of DRAM's latency.
            "short_ring": terms["contention"],
            "lone_sectors": (results * bytes_each + again) // device.bandwidth(80),
        }


def _is_plain(scan: scans.Scan) -> Expr:
    """Whether the kernel can store its sums without the general epilogue, if beta is 0."""
    has_quads = (scan.columns % 4 == 0) & (conv.align_result >= 4 * size_of(conv.type))
    is_bare = ~conv.has_bias & (conv.activation == "none") & (conv.type_result == conv.type)
    return has_quads & is_bare


def _without_padding(scan: scans.Scan) -> scans.Scan:
    """An input gradient's phases as the kernel takes them: none starts in the padding."""
    windows = tuple(
        replace(dy, outputs=ceil_div(x.size, x.stride), taps=dy.taps + (x.pad % x.stride != 0))
        for x, dy in zip(WINDOWS, scan.images.windows, strict=True)
    )
    rows = [replace(row, extent=x.outputs) for row, x in zip(scan.rows, windows, strict=True)]
    return replace(scan, images=replace(scan.images, windows=windows), rows=rows)


def _integers(**values: Value) -> dict[str, Argument]:
    return {name: u32(value) for name, value in values.items()}
