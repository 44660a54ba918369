"""Layers with few columns on Hopper: the taps along w share one load of their pixels."""

from dataclasses import dataclass, field, replace
from typing import Literal

from generator.expand import (
    Expr,
    Kernel,
    Step,
    Value,
    Variant,
    ceil_div,
    conv,
    define,
    i32,
    maximum,
    minimum,
    one_of,
    reject_unless,
    select,
    u32,
)

from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.tiling import MAX_SHARED_BYTES, STAGE_DEPTH_BYTES, Tiling, WgmmaForm
from ..hopper import scans
from ..hopper.base import as_variant
from ..hopper.cost import PADDING_CYCLES, memory_terms, ns, tensor_cycles
from ..hopper.gather import Gather
from ..shared.axes import CHANNELS_LAST, divisor, product
from ..shared.epilogue import epilogue_arguments
from ..shared.work import Work

FILTERS = 64  # Of a tile.
HALO = 16  # The pixels that a strip has beyond its tile.

# Fitted on an H100. The last is the time to store a pixel of a tile.
_LAUNCH_NS, _LOADED_BYTES_PER_CYCLE, _PIXEL_PS = 3400, 76, 6800


@dataclass(frozen=True)
class ConvStrip(Tiling):
    """`tile` is pixels by filters. The shared macros see the two warpgroups' wgmma, stacked."""

    type: Literal["f16", "bf16"]
    computes: Literal["forward", "input_gradient"] = field(kw_only=True)
    # A product's fields, which a spec cannot set here.
    epilogue: None = field(default=None, init=False)
    rounding: Literal["nearest"] = field(default="nearest", init=False)

    threads = 288
    tap_bytes = FILTERS * STAGE_DEPTH_BYTES
    staging_bytes = 512  # For each consumer warp.

    def __post_init__(self) -> None:
        reject_unless(self.tile[0] in (128, 256, 384), "a tile has 128, 256 or 384 pixels")
        reject_unless(self.tile[1] == FILTERS, f"a tile has {FILTERS} columns")

    @property
    def tile_m(self) -> int:
        return 2 * FILTERS

    @property
    def tile_n(self) -> int:
        return self.tile[0] // 2

    @property
    def forms(self) -> list[WgmmaForm]:
        """B is k-major, and A either way."""
        return super().forms[:2]

    @property
    def box_pixels(self) -> int:
        return self.tile_n + HALO // 2

    @property
    def strip_bytes(self) -> int:
        return 2 * self.box_pixels * STAGE_DEPTH_BYTES

    def variant(self) -> Variant:
        scan = scans.forward(self) if self.computes == "forward" else scans.input_gradient(self)
        return as_variant("conv_strip", self, self.computes, scan.work + self._multiplying(scan))

    def _multiplying(self, scan: scans.Scan) -> Work:
        along, *outer = scan.images.windows
        reach = (along.taps - 1) * along.dilation
        # A window may run on into the next row's padding.
        pitch = maximum(
            along.outputs + maximum(reach - maximum(along.pad, 0), 0), along.size + along.pad
        )
        line = replace(along, taps=1, outputs=pitch, dilation=1)
        gather = Gather(replace(scan.images, windows=(line, *outer)), self.element, None)

        tiles_n = ceil_div(scan.columns, FILTERS)
        tiles = define("tiles", ceil_div(gather.pixels, self.tile[0]) * tiles_n)
        steps = define("steps", gather.taps * gather.tap_boxes)
        stage_bytes = define("stage_bytes", self.strip_bytes + conv.s * self.tap_bytes)
        fixed_bytes = self.barrier_bytes + self.consumer_warps * self.staging_bytes
        stages = define("stages", (MAX_SHARED_BYTES - fixed_bytes) // stage_bytes)
        integers = {
            "form": scan.filter.is_transposed, "stages": stages, "stage_bytes": stage_bytes,
            "cluster_m": 1, "cluster_n": 1, "steps": steps, "tiles": tiles,
            "first_row": 0 if scan.direction > 0 else conv.taps - conv.s,
            "first_shift": scan.shifts[0] * STAGE_DEPTH_BYTES, "positions": gather.pixels,
            "result_w": along.outputs, "columns": scan.columns, "pixel_bytes": 2 * scan.columns,
        }  # fmt: skip
        filter_map = scan.filter.map(self, gather, conv.taps, scan.columns, box_taps=conv.s)
        name = f"conv_strip_{self.type}_{self.tile[0]}x{FILTERS}x{self.tile_k}"
        step = Step(
            kernel=Kernel(name, "conv/strip/conv.ptx.j2", "sm_90a", {"g": self}),
            grid=[minimum(tiles, conv.sm_count)],
            block=[self.threads],
            shared_bytes=fixed_bytes + stages * stage_bytes,
            dependent=1,
            arguments={
                "map_b": filter_map,
                **gather.pixel_arguments(),
                **gather.box_arguments(),
                **epilogue_arguments(),
                **divisor("tiles_n", tiles_n),
                **{name: u32(value) for name, value in integers.items()},
                "row_step": i32(scan.direction * conv.s),
                "shift_step": i32(scan.direction * STAGE_DEPTH_BYTES * conv.dilation_w),
            },
        )
        is_plain = (conv.type_result == self.type) & one_of(conv.activation, "none", "relu")
        requires: list[tuple[Value, str]] = [
            (CHANNELS_LAST & (conv.groups == 1), "there must be one group, with its channels last"),
            (is_plain, f"the result must be {self.type}, with no activation but ReLU"),
            (
                (scan.columns % 8 == 0) & (conv.align_result >= 16),
                "the result must be whole, aligned vectors of 8 channels",
            ),
            (
                (conv.stride_w == 1) & (product(scan.phases) == 1),
                "the stride must be 1 along w, and for the input gradient along every axis",
            ),
            (
                (conv.s > 1) & (reach <= HALO) & (stages > 1),
                f"a row of the filter must have a few taps, within {HALO + 1} pixels",
            ),
            *gather.requires(),
            (
                maximum(2 * tiles, 2 * scan.columns, conv.taps) < MAX_EXTENT,
                "there are too many tiles",
            ),
        ]
        written = 2 * conv.n * product(scan.result.extents) * scan.columns
        outside = select(scan.filter.is_transposed, 0, tiles_n * FILTERS - scan.columns)
        loading = (
            stage_bytes // _LOADED_BYTES_PER_CYCLE + conv.s * outside * PADDING_CYCLES // tiles_n
        )
        cost = self._cost(tiles, steps, ns(loading), stages, gather.bytes + written)
        return Work(gather.with_map(step, "map_a", self.box_pixels), requires, cost)

    def _cost(
        self, tiles: Expr, steps: Expr, loading: Expr, stages: Expr, moved: Expr
    ) -> dict[str, Value]:
        multiplying = ns(conv.s * (tensor_cycles(self.tile[0], FILTERS) * 108 // 100))
        # With two stages, one must be filled while the other is used.
        step = maximum(multiplying, loading + select(stages == 2, 800, 0))
        waves = ceil_div(tiles, conv.sm_count)
        main_loop = define("main_loop_ns", waves * steps * step)
        epilogue = waves * (self.tile[0] * _PIXEL_PS // 1000)
        return {
            "launch": _LAUNCH_NS + loading,
            "main_loop": main_loop,
            "epilogue": epilogue,
            **memory_terms(moved, main_loop + epilogue),
        }
