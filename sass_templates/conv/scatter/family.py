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
    i32,
    maximum,
    minimum,
    reject_unless,
    round_up,
    select,
    size_of,
    u32,
)

from ...common.portable import CODES
from ...products.hopper.cost import DRAM_BYTES_PER_NS, TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM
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
from ..hopper.gather import Gather
from ..hopper.products import L2_BYTES_PER_NS_PER_SM, L2_TIE_BYTES_PER_NS
from ..shared.axes import BATCH_LAST, CHANNELS_LAST, SPATIAL, WINDOWS, Axis, Digit, product
from ..shared.epilogue import epilogue_arguments
from ..shared.work import Work

# Estimates: from a block's start to its first full stage, and a step of a block that is alone.
_START_NS, _LEAST_STEP_NS = 1800, 300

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
        arguments = {
            "map_b": scan.filter.map(self, gather, conv.taps, scan.columns, CLUSTER),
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
        return Work(steps, requires, self._cost(scan, gather, tiles, grid))

    def _cost(self, scan: scans.Scan, gather: Gather, tiles: Expr, grid: Expr) -> dict[str, Value]:
        area = self.tile_m * self.tile_n
        loaded = STAGE_DEPTH_BYTES * (self.tile_m + self.tile_n // CLUSTER)
        tensor = area * STAGE_DEPTH_BYTES // TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM * 11 // 10
        step = maximum(loaded // L2_BYTES_PER_NS_PER_SM, tensor)
        taps = product(ceil_div(x.taps, by) for x, by in zip(WINDOWS, scan.phases, strict=True))
        longest = taps * gather.tap_boxes * maximum(step, _LEAST_STEP_NS)
        # Phases differ in length, so the last to start ends about half of one after the average.
        average = tiles * conv.taps * gather.tap_boxes * step // conv.sm_count
        in_waves = ceil_div(grid, conv.sm_count) * longest
        uneven = select(grid > tiles, maximum(average + longest // 2, longest), in_waves)
        main_loop = define("main_loop_ns", uneven)
        ends = _START_NS + area // select(CHANNELS_LAST, 10, 5)
        epilogue = ceil_div(grid, conv.sm_count * self.blocks_per_sm) * ends // self.blocks_per_sm
        results = conv.n * conv.groups * scan.columns * product(scan.result.extents)
        written = results * size_of(conv.type_result)
        # With the batch last, each result lands in a sector of its own. Beyond L2, DRAM reads that
        # sector and writes it back.
        bytes_each = select(
            BATCH_LAST & (conv.n > 1), select(2 * written > conv.l2_bytes, 64, 16), 0
        )
        memory = (gather.bytes + written) // DRAM_BYTES_PER_NS
        return {
            "launch": 2000,
            "main_loop": main_loop,
            "l2_traffic": tiles * conv.taps * gather.tap_boxes * loaded // L2_TIE_BYTES_PER_NS,
            "epilogue": epilogue,
            "memory": maximum(memory - main_loop, 0),
            "lone_sectors": results * bytes_each // DRAM_BYTES_PER_NS,
            "contention": minimum(memory, main_loop) // 6,
        }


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
