"""The input gradient of a strided convolution on Hopper, with no products by zero."""

from dataclasses import dataclass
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
    maximum,
    minimum,
    reject_unless,
    round_up,
    select,
    size_of,
    tensor_map,
    u32,
)

from ..common.portable import CODES
from ..conv_wgmma import transposed
from ..conv_wgmma.base import as_variant
from ..conv_wgmma.gather import Gather, Images
from ..conv_wgmma.operands import prepared_filter
from ..conv_wgmma.passes import filter_rows, output_gradient
from ..conv_wgmma.products import L2_BYTES_PER_NS_PER_SM
from ..convolution.axes import CHANNELS_LAST, WINDOWS, Axis, Digit, like_input
from ..convolution.epilogue import epilogue_arguments
from ..convolution.work import Work
from ..gemm_wgmma_split.family import HALF_SHARED_BYTES
from ..hopper.cost import DRAM_BYTES_PER_NS, TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM
from ..hopper.launch import MAX_EXTENT
from ..hopper.tiling import MAX_SHARED_BYTES, STAGE_DEPTH_BYTES, Form, Tiling

# Estimates: from a block's start to its first full stage, and a step of a block that is alone.
_START_NS, _LEAST_STEP_NS = 1800, 300

SIDES = [transposed.Side(x) for x in WINDOWS]
# Two tiles, one above the other, can share the filter.
CLUSTER = Knob("pairing", [1, 0]) + 1


@dataclass(frozen=True)
class ConvStrided(Tiling):
    type: Literal["f16", "bf16"]

    is_persistent = False

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.tile_n in (64, 128, 256), "a tile has 64, 128 or 256 columns")

    @property
    def forms(self) -> list[Form]:
        """A is k-major and B is n-major."""
        return [super().forms[2]]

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
        dy = output_gradient(2)
        columns = round_up(conv.group_c, 8)
        is_packed = ~CHANNELS_LAST | (conv.align_filter < 16) | (columns != conv.group_c)
        weights, preparing = prepared_filter(
            filter_rows(columns, conv.filter), 2, define("packs_filter", is_packed)
        )
        images = Images(dy.pointer, conv.groups, dy.channels, tuple(x.window for x in SIDES))
        gather = Gather(images, self.element, may_overhang=None)
        filter_map = tensor_map(
            weights,
            element=self.type,
            extents=[columns, conv.k, conv.taps],
            strides=[2 * conv.taps * columns, 2 * columns],
            box=[64, self.tile_k // CLUSTER, 1],
            swizzle=STAGE_DEPTH_BYTES,
        )
        work = preparing + dy.packing + self._multiplying(gather, filter_map)
        return as_variant("conv_strided", self, "input_gradient", work)

    def _multiplying(self, gather: Gather, filter_map: Argument) -> Work:
        tiles_m = round_up(ceil_div(gather.pixels, self.tile_m), CLUSTER)
        tiles_n = ceil_div(conv.group_c, self.tile_n)
        tiles = define("phase_tiles", tiles_m * tiles_n * conv.groups)
        grid = define("grid", tiles * conv.stride_w * conv.stride_h * conv.stride_d)
        stage_bytes = (self.tile_m + self.tile_n) * STAGE_DEPTH_BYTES
        fixed_bytes = self.barrier_bytes + 8 * self.tile_m
        budget = HALF_SHARED_BYTES if self.blocks_per_sm == 2 else MAX_SHARED_BYTES
        stages = (budget - fixed_bytes) // stage_bytes
        ring_bytes = max(stages * stage_bytes, self.tile_m * self.partial_pitch)
        rows = Axis("row", [*(x.patches for x in SIDES), Digit(conv.n, n=1)])
        arguments = {
            "map_b": filter_map,
            **gather.pixel_arguments(),
            **like_input(conv.result).arguments(tuple(x.origin for x in SIDES)),
            **rows.arguments(),
            **epilogue_arguments(),
            **{f"phases_{x.name}": u32(x.stride) for x in WINDOWS},
            **{f"last_tap_{x.name}": u32(x.taps - 1) for x in WINDOWS},
            **{f"last_shift_{x.forward.name}": u32(x.earlier * x.forward.dilation) for x in SIDES},
            **_integers(
                form=2, k_blocks=gather.tap_boxes, stages=stages, stage_bytes=stage_bytes,
                ring_bytes=ring_bytes, a_bytes=self.tile_m * STAGE_DEPTH_BYTES,
                cluster_m=CLUSTER, cluster_n=1, a_sharers=1, b_sharers=2 * CLUSTER - 1,
                tiles_n=tiles_n, groups=conv.groups, group_columns=conv.group_c,
            ),
        }  # fmt: skip
        kernel = Kernel(
            f"conv_strided_{self.type}_{self.tile_m}x{self.tile_n}x{self.tile_k}",
            "conv_strided/conv.ptx.j2",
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
        has_whole_blocks = (conv.groups == 1) | (conv.group_k % self.tile_k == 0)
        requires: list[tuple[Value, str]] = [
            *gather.requires(),
            transposed.strides_or_dilates(SIDES),
            (has_whole_blocks, f"a group's filters must be a multiple of {self.tile_k}"),
            (
                maximum(8 * grid, conv.c, conv.taps * conv.k) < MAX_EXTENT,
                "there are too many tiles",
            ),
        ]
        steps = gather.with_map(step, "map_a", self.tile_m)
        return Work(steps, requires, self._cost(gather, tiles, grid))

    def _cost(self, gather: Gather, tiles: Expr, grid: Expr) -> dict[str, Value]:
        area = self.tile_m * self.tile_n
        loaded = STAGE_DEPTH_BYTES * (self.tile_m + self.tile_n // CLUSTER)
        tensor = area * STAGE_DEPTH_BYTES // TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM * 11 // 10
        step = maximum(loaded // L2_BYTES_PER_NS_PER_SM, tensor)
        longest = gather.taps * gather.tap_boxes * maximum(step, _LEAST_STEP_NS)
        # Phases differ in length, so the last to start ends about half of one after the average.
        average = tiles * conv.taps * gather.tap_boxes * step // conv.sm_count
        in_waves = ceil_div(grid, conv.sm_count) * longest
        uneven = select(transposed.IS_STRIDED, maximum(average + longest // 2, longest), in_waves)
        main_loop = define("main_loop_ns", uneven)
        ends = _START_NS + area // select(CHANNELS_LAST, 10, 5)
        epilogue = ceil_div(grid, conv.sm_count * self.blocks_per_sm) * ends // self.blocks_per_sm
        written = conv.n * conv.c * conv.input_pixels * size_of(conv.type_result)
        memory = (gather.bytes + written) // DRAM_BYTES_PER_NS
        return {
            "launch": 2000,
            "main_loop": main_loop,
            "epilogue": epilogue,
            "memory": maximum(memory - main_loop, 0),
            "contention": minimum(memory, main_loop) // 6,
        }


def _integers(**values: Value) -> dict[str, Argument]:
    return {name: u32(value) for name, value in values.items()}
