"""An instance of multiply.cu: its type, its tile, and what a block of it takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from generator.expand import Expr, Kernel, Value, conv, define, device, minimum, reject_unless

from ...common.epilogue import EPILOGUE_CODES
from ...products.fma import tiling as fma
from ...products.mma import tiling as mma
from ..shared.axes import Pass

# "f32" multiplies by FFMA, and so does "any" after widening. The others use mma.sync.
Type = Literal["any", "f32", "f16", "bf16", "tf32"]

_REGISTERS_PER_SM, _RESERVED_SHARED_BYTES = 65536, 1024  # On every chip from sm_80.
_ALL_TYPES = "kit::f32, kit::f16, kit::bf16"


@dataclass(frozen=True, eq=False)
class Multiplier:
    type: Type
    tile: tuple[int, int, int]
    stages: int
    by_packets: bool = True

    def __post_init__(self) -> None:
        rows, columns, _ = self.tile
        reject_unless(
            rows in (32, 64, 128, 192, 256) and columns in (32, 64, 128, 256),
            "the tile's m and n must each be 32, 64, 128 or 256; m may also be 192",
        )
        reject_unless(self.tiling.threads >= 64, "the tile must have work for two warps")
        reject_unless(self.type != "any" or not self.by_packets, "the type any takes no tile")

    @property
    def size(self) -> int:
        """The bytes of an element in shared memory."""
        return 2 if self.type in ("f16", "bf16") else 4

    @property
    def on_tensor_cores(self) -> bool:
        return self.type not in ("any", "f32")

    @property
    def shape(self) -> str:
        shape = "x".join(map(str, self.tile))
        return f"{shape}_s{self.stages}" if self.by_packets else shape

    @cached_property
    def tiling(self) -> mma.Tiling | fma.Tiling:
        """Four warps where the tile allows, and more where they would have over 64 x 64 sums."""
        rows, columns, _ = self.tile
        if not self.on_tensor_cores:
            is_wide = rows * columns >= 128 * 64 and columns >= 64
            return fma.Tiling(self.tile, (8, 8 if is_wide else 4), self.stages)
        warps = 4 if rows * columns <= 128 * 128 else 8
        along_n = max(columns // 64, 2 if rows <= columns else 1)
        return mma.Tiling(
            mma.KINDS[self.type], self.tile, (warps // along_n, along_n, 1), self.stages
        )

    @property
    def shared_bytes(self) -> int:
        """The ring's, or those of the least band and the writer's table."""
        rows, columns, _ = self.tile
        table = 4 * columns + (rows + columns) * (8 if self.by_packets else 24)
        if isinstance(self.tiling, mma.Tiling):
            band_rows = 16 * self.tiling.warps[0]
        else:
            band_rows = 4 * rows // self.tiling.thread_tile[0]
        return max(self.tiling.shared_bytes, 4 * band_rows * (columns + 8) + table)

    @cached_property
    def resident_blocks(self) -> Expr:
        fitting = device.shared_bytes_per_sm // (self.shared_bytes + _RESERVED_SHARED_BYTES)
        return define("resident_blocks", minimum(fitting, self._most_blocks))

    def type_requirements(self) -> list[tuple[Value, str]]:
        if self.type == "any":
            return []
        if self.type == "tf32":
            return [(conv.type_compute == "tf32", "the arithmetic must be tf32")]
        return [(conv.type == self.type, f"the type must be {self.type}")]

    def kernel(self, form: Pass) -> Kernel:
        """The kernel for operands that are laid out as in the pass `form`."""
        element = f"kit::{self.type if self.size == 2 else 'f32'}"
        results = ", ".join(sorted({element, "kit::f32"}))
        by_elements = not self.by_packets
        context = {
            "TILING": self.tiling.cuda,
            "ON_TENSOR_CORES": self.on_tensor_cores,
            "ELEMENT": element,
            "OPERAND_TYPES": _ALL_TYPES if self.type == "any" else element,
            "RESULT_TYPES": _ALL_TYPES if self.type == "any" else results,
            "BY_PACKETS": self.by_packets,
            "A_IS_K_MAJOR": by_elements or form != "filter_gradient",
            "B_IS_K_MAJOR": by_elements or form == "forward",
            "HAS_PHASES": by_elements or form == "input_gradient",
            "SHARED_BYTES": self.shared_bytes,
            "BLOCKS_PER_SM": self._most_blocks,
            **EPILOGUE_CODES,
        }
        name = f"conv_implicit_{self.type}_{'elements' if by_elements else form}_{self.shape}"
        return Kernel(name, "conv/implicit/multiply.cu", "sm_80", context)

    @property
    def _most_blocks(self) -> int:
        """How many an SM has registers for."""
        if self.tiling.sums > 64:
            registers = 256
        else:
            registers = 168 if self.tiling.sums > 32 or not self.by_packets else 128
        return max(_REGISTERS_PER_SM // (self.tiling.threads * registers), 1)
