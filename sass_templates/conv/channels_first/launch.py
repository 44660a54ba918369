"""A product on a tile: its stages, its jobs, and the launch of product.cu."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    ceil_div,
    ceil_log2,
    conv,
    define,
    device,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    size_of,
    tensor_map,
    u32,
)

from ...common.epilogue import EPILOGUE_CODES
from ...products.hopper.tiling import MAX_SHARED_BYTES
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .copies import PACKS, packed_filter, packed_gradient
from .passes import Product
from .window import ADDRESS_BITS, divisor

_THREADS, _MOST_STAGES = 384, 8

# A filter gradient is split into enough parts to fill the GPU this many times.
FILLS = Knob("fills", [1, 2, 0])


@dataclass(frozen=True)
class Tiling:
    type: str
    rows: int
    columns: int

    @property
    def size(self) -> int:
        return 4 if self.type == "tf32" else 2

    @property
    def packet(self) -> int:
        return 16 // self.size

    @property
    def depth(self) -> int:
        return 128 // self.size

    @property
    def ring_bytes(self) -> int:
        """What channels_first::Shared has left for its stages."""
        chunks = 2 * 4 * min(4096 // self.rows, self.columns) * (self.rows // 2 + 4)
        tables = 3 * (8 * (self.rows + self.columns) + 16)
        return (MAX_SHARED_BYTES - chunks - tables - 256) // 1024 * 1024

    def kernel(self) -> Kernel:
        operands = "kit::f32" if self.type == "tf32" else "kit::bf16, kit::f16"
        context = {
            "ELEMENT": f"uint{8 * self.size}_t",
            "OPERAND_TYPES": operands,
            "RESULT_TYPES": operands if self.type == "tf32" else f"{operands}, kit::f32",
            "THREADS": _THREADS,
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "ADDRESS_BITS": ADDRESS_BITS,
            "MOST_STAGES": _MOST_STAGES,
            "RING_BYTES": self.ring_bytes,
            "SHARED_BYTES": MAX_SHARED_BYTES,
            **EPILOGUE_CODES,
        }
        name = f"conv_channels_first_{self.type}_{self.rows}x{self.columns}"
        return Kernel(name, "conv/channels_first/product.cu", "sm_90a", context)


class Launch:
    def __init__(self, tiling: Tiling, product: Product) -> None:
        self.tiling, self.product = tiling, product
        layer, dense = product.layer, product.dense
        self.is_aligned = define("is_aligned", dense.is_aligned(tiling.size, 16))
        self.by_tma = self.is_aligned | PACKS
        self.has_words = dense.is_aligned(tiling.size, 4)
        self.box_columns = minimum(dense.columns, tiling.columns)

        pixels, taps = (tiling.rows, tiling.depth)[:: -1 if product.sums_pixels else 1]
        self.lines, self.line_length = layer.lines(taps), layer.line_length(pixels)
        self.stage_bytes = define(
            "stage_bytes",
            round_up(128 * tiling.columns + 4 * tiling.depth + self.lines * self._line_bytes, 1024),
        )
        self.stages = define("stages", minimum(tiling.ring_bytes // self.stage_bytes, _MOST_STAGES))
        # A lane copies up to four packets of a line at a time.
        lanes = ceil_div(self.line_length, 4 * tiling.packet)
        self.log_across = define("log_across", minimum(maximum(ceil_log2(lanes), 2), 5))

        self.row_tiles = define("row_tiles", ceil_div(product.rows, tiling.rows))
        self.column_tiles = define("column_tiles", ceil_div(dense.columns, tiling.columns))
        tiles = self.row_tiles * self.column_tiles * conv.groups
        if product.sums_pixels:
            self.run_pixels = select(self.is_aligned, conv.output_pixels, layer.pixels)
            self.run_steps = define("run_steps", ceil_div(self.run_pixels, tiling.depth))
            self.steps = define("steps", self.run_steps * select(self.is_aligned, conv.n, 1))
            wanted = maximum(FILLS * device.sm_count // tiles, 1)
            self.job_steps = define("job_steps", ceil_div(self.steps, wanted))
            parts = define("parts", ceil_div(self.steps, self.job_steps))
            self.partials: PartialSums | None = PartialSums(parts)
            self.jobs = define("jobs", tiles * parts)
            self.packed = packed_gradient(tiling.packet)
        else:
            self.run_pixels = self.run_steps = Expr("1")
            self.steps = self.job_steps = define("steps", ceil_div(layer.taps, tiling.depth))
            self.partials, self.jobs = None, define("jobs", tiles)
            self.packed = packed_filter(layer, dense, self._layer())

    @cached_property
    def are_quads(self) -> Expr:
        product = self.product
        is_aligned = minimum(conv.align_result, conv.align_addend) >= 4 * size_of(conv.type_result)
        if self.partials:
            is_aligned |= self.partials.is_needed
        return define("are_quads", (product.plane % 4 == 0) & product.has_dense_rows & is_aligned)

    def work(self) -> Work:
        product, partials = self.product, self.partials
        images = conv.n * maximum(
            product.layer.image, conv.c * conv.input_pixels, conv.k * conv.output_pixels
        )
        staged = maximum(
            self.packed.slice.size // self.tiling.size, partials.bytes // 4 if partials else 0
        )
        elements = maximum(images, conv.k * conv.group_c * conv.taps, staged)
        requires = [
            (product.source_alignment >= 16, "the images must start on 16 bytes"),
            (elements < 2**31 - 256, "each tensor must have under 2^31 elements"),
            *product.layer.requires(),
            (self.stages >= 2, "two steps' worth of the images must fit shared memory"),
            (~(self.is_aligned & PACKS), "packs = 1 is for what TMA cannot read in place"),
        ]
        multiply = Step(
            kernel=self.tiling.kernel(),
            grid=[minimum(self.jobs, device.sm_count)],
            block=[_THREADS],
            shared_bytes=MAX_SHARED_BYTES,
            dependent=1,
            arguments={
                "layer": self._layer(),
                "jobs": self._jobs(),
                "sources": self._sources(),
                "results": self._results(),
                "ring": {"stages": u32(self.stages), "stage_bytes": u32(self.stage_bytes)},
            },
        )
        steps = [multiply, partials.step()] if partials else [multiply]
        return product.preparation + self.packed.work + Work(steps, requires)

    @cached_property
    def _line_bytes(self) -> Expr:
        """With this pitch, the lines that a warp reads together start in different banks."""
        length = self.line_length * self.tiling.size
        has_eights = self.tiling.size == 4 and not self.product.sums_pixels
        odd = 32 if has_eights else 16
        one_tap = round_up(length - odd, 2 * odd) + odd
        padded = select(self.product.layer.w.taps == 1, one_tap, round_up(length + 80, 128) - 80)
        return define("line_bytes", padded)

    def _layer(self) -> Arguments:
        return self.product.layer.arguments(self._line_bytes // self.tiling.size)

    def _jobs(self) -> Arguments:
        return {
            "count": u32(self.jobs),
            "rows": u32(self.product.rows),
            "columns": u32(self.product.dense.columns),
            "column_tiles": divisor(self.column_tiles),
            "row_tiles": divisor(self.row_tiles),
            "groups": divisor(conv.groups),
            "sums_pixels": u32(int(self.product.sums_pixels)),
            "steps": u32(self.steps),
            "part_steps": u32(self.job_steps),
            "channel_stride": u32(conv.filter_strides.c),
            "run_pixels": u32(self.run_pixels),
            "run_steps": divisor(self.run_steps),
        }

    def _sources(self) -> Arguments:
        product, dense = self.product, self.product.dense
        pointer = select(PACKS, self.packed.slice, dense.pointer)
        return {
            "type": u32(conv.type),
            "data": ptr(product.source),
            "last_packet": u32(conv.n * product.layer.image - self.tiling.packet),
            "log_across": u32(self.log_across),
            "dense": dense.arguments(pointer),
            "map": self._map(pointer),
            "box_bytes": u32(self.by_tma * self.box_columns * 128),
            "has_words": u32(self.has_words),
        }

    def _map(self, pointer: Expr) -> Argument:
        tiling, columns = self.tiling, conv.groups * self.product.dense.columns
        terms = select(PACKS, self.packed.pitch, self.product.dense.column_stride)
        matrices = select(PACKS, 1, conv.n) if self.partials else self.product.layer.phases
        return tensor_map(
            pointer,
            element="tf32" if tiling.type == "tf32" else conv.type,
            extents=[terms, columns, matrices],
            strides=[terms * tiling.size, columns * terms * tiling.size],
            box=[tiling.depth, self.box_columns, 1],
            swizzle=128,
            when=self.by_tma,
        )

    def _results(self) -> Arguments:
        product, partials = self.product, self.partials
        return {
            "epilogue": partials.members()["epilogue"] if partials else epilogue_arguments(),
            "are_quads": u32(self.are_quads),
            "window_w": divisor(product.window[0]),
            "window_h": divisor(product.window[1]),
            "channels": u32(product.channels),
            "plane": u32(product.plane),
            "outer_stride": u32(conv.groups * product.channels * product.plane),
        }
