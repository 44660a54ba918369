"""What the Hopper families share: a tile's geometry, and how wgmma finds it in shared memory."""

from dataclasses import dataclass
from itertools import product
from typing import Protocol

from generator.expand import CONSTANTS, Kernel, reject_unless

from ...common.custom import INTEGERS_ARE_NOT_CUSTOM, Customisable
from .elements import ELEMENTS, F32, Element, ElementName
from .sources import A, B, Source

MAX_SHARED_BYTES = 232448
# A stage is this many bytes deep in k, which is the widest swizzle, and four wgmma.
STAGE_DEPTH_BYTES = 128


@dataclass(frozen=True)
class SharedLayout:
    """The constant parts of a wgmma matrix descriptor, whose fields count 16-byte units."""

    swizzle: int
    slice_bytes: int  # From one wgmma's k to the next.
    box_bytes: int  # From one swizzle span of m or n to the next; unused when k-major.

    def low_word(self, slice_index: int) -> str:
        """To be added to the operand's address."""
        return hex((self.box_bytes // 16 << 16) + slice_index * self.slice_bytes // 16)

    @property
    def high_word(self) -> str:
        eight_rows = 8 * self.swizzle
        return hex({128: 1, 64: 2, 32: 3}[self.swizzle] << 30 | eight_rows // 16)


class Descriptor(Protocol):
    """The words of a matrix descriptor, as PTX operands: numbers, or a kernel's arguments."""

    def low_word(self, slice_index: int) -> str: ...

    @property
    def high_word(self) -> str: ...


K_MAJOR = SharedLayout(swizzle=128, slice_bytes=32, box_bytes=16)


def mn_major(span: int) -> SharedLayout:
    return SharedLayout(swizzle=span, slice_bytes=16 * span, box_bytes=64 * span)


@dataclass(frozen=True)
class WgmmaForm:
    """One spelling of wgmma. A kernel holds all of its element's, and an argument chooses."""

    types: str
    modifiers: str
    a: Descriptor = K_MAJOR
    b: Descriptor = K_MAJOR


@dataclass(frozen=True)
class Tiling(Customisable):
    type: ElementName
    tile: tuple[int, int]

    barrier_bytes = 1024
    # A convolution is the same kernel with other loads.
    load_template = "products/hopper/load.ptx.j2"
    # It may also redo its sums. That can take long, so the next kernel starts only afterwards.
    redo_template = ""
    # A PTX operand: the bytes from one warpgroup's rows of A to the next one's.
    warpgroup_bytes = str(64 * STAGE_DEPTH_BYTES)

    def __post_init__(self) -> None:
        reject_unless(not (self.element.is_integer and self.is_custom), INTEGERS_ARE_NOT_CUSTOM)
        reject_unless(self.tile_m in (64, 128), "a tile has 64 or 128 rows")
        reject_unless(self.tile_n in range(32, 257, 32), "a tile has 32, 64, ... or 256 columns")
        reject_unless(
            self.element.planes == 1 or self.part_width == self.tile_n,
            "f32_split keeps two sets of sums, which limits a tile to 192 columns",
        )

    @property
    def element(self) -> Element:
        return ELEMENTS[self.type]

    @property
    def tile_m(self) -> int:
        return self.tile[0]

    @property
    def tile_n(self) -> int:
        return self.tile[1]

    @property
    def tile_k(self) -> int:
        return STAGE_DEPTH_BYTES // self.element.size

    @property
    def consumer_warps(self) -> int:
        return self.tile_m // 16

    @property
    def sums(self) -> int:
        """Accumulator registers of each thread."""
        return self.tile_n // 2

    @property
    def sums_by_blocks(self) -> bool:
        return self.type in ("f8", "f32_split")

    @property
    def part_width(self) -> int:
        """The columns that are summed by blocks at once: what fits in registers beside the sums."""
        return self.tile_n if self.tile_n <= 192 else self.tile_n // 2

    @property
    def sum_registers(self) -> int:
        return self.sums + (self.part_width // 2 if self.sums_by_blocks else 0)

    @property
    def packs_output(self) -> bool:
        """Whether a 16-bit D may leave without passing through the general epilogue."""
        return not self.is_custom and any(stored.size == 2 for stored in self.element.outputs)

    @property
    def b_bytes(self) -> int:
        return self.tile_n * STAGE_DEPTH_BYTES

    @property
    def b_span(self) -> int:
        """The width in bytes of an n-major B's boxes: the widest swizzle that divides the tile."""
        return 128 if self.tile_n % 64 == 0 else 64

    @property
    def mn_major_operands(self) -> tuple[str, ...]:
        """The operands that a stage may hold with m or n contiguous, rather than k."""
        return ("a", "b") if self.element.transposes else ()

    @property
    def sources(self) -> tuple[Source, Source]:
        """What the kernel takes as its A and B."""
        return A, B

    @property
    def forms(self) -> list[WgmmaForm]:
        """Bit 0 of an index is A's alternative (m-major, or its second type), and bit 1 is B's."""
        element = self.element
        if element.is_integer:
            return [WgmmaForm("s32.s8.s8", "")]
        if element.size != 2:
            pairs = product(element.multiplied, repeat=2)
            return [WgmmaForm(f"f32.{a}.{b}", ", 1, 1") for b, a in pairs]
        (name,) = element.multiplied
        a_layouts, b_layouts = (K_MAJOR, mn_major(128)), (K_MAJOR, mn_major(self.b_span))
        return [
            WgmmaForm(f"f32.{name}.{name}", f", 1, 1, {a}, {b}", a_layouts[a], b_layouts[b])
            for b, a in product(range(2 if element.transposes else 1), repeat=2)
        ]

    @property
    def summation(self) -> str:
        """Every tile adds a row's products in the same order, as long as k is not split."""
        return f"wgmma_{self.type}"

    def kernel(self, family: str) -> Kernel:
        return Kernel(
            f"{family}_{self.type}_{self.tile_m}x{self.tile_n}x{self.tile_k}",
            f"{family}/gemm.ptx.j2",
            "sm_90a",
            {"g": self, "codes": CONSTANTS, "f32": F32},
        )
