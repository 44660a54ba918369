"""The types that Hopper's tensor cores multiply, and the types that results are stored in."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import ELEMENT_TYPES


@dataclass(frozen=True)
class Stored:
    """A type of C, D or the bias."""

    name: str

    @property
    def code(self) -> int:
        return ELEMENT_TYPES[self.name].code

    @property
    def bits(self) -> int:
        return ELEMENT_TYPES[self.name].bits

    @property
    def size(self) -> int:
        return self.bits // 8

    def widen(self, real: str) -> str:
        """The instruction that converts it to the epilogue's type."""
        if self.name == "i32":
            return f"cvt.rn.{real}.s32"
        return "mov.b32" if self.name == real else f"cvt.{real}.{self.name}"

    def narrow(self, real: str) -> str:
        """The instruction that rounds the epilogue's type to it."""
        if self.name == "i32":
            return f"cvt.rni.s32.{real}"
        return "mov.b32" if self.name == real else f"cvt.rn.{self.name}.{real}"


F32 = Stored("f32")
F16 = Stored("f16")
BF16 = Stored("bf16")
I32 = Stored("i32")


@dataclass(frozen=True)
class Element:
    name: str
    # What A and B may each be, and the problem's arithmetic, in the catalog's words.
    inputs: tuple[str, ...]
    compute: str
    input_size: int
    # What wgmma is given for each of `inputs`, in PTX's words.
    multiplied: tuple[str, ...]
    size: int
    outputs: tuple[Stored, ...]
    # For each block of k, the planes of A and B to multiply, in order.
    products: tuple[tuple[int, int], ...] = ((0, 0),)

    @property
    def planes(self) -> int:
        return 1 + max(max(pair) for pair in self.products)

    @property
    def loaded_planes(self) -> list[int]:
        """The planes, in the order in which the products first need them."""
        return list(dict.fromkeys(plane for pair in self.products for plane in pair))

    @property
    def plane_table(self) -> int:
        """`loaded_planes` as one number, with four bits for each plane."""
        return sum(plane << 4 * index for index, plane in enumerate(self.loaded_planes))

    def planes_begun_by(self, product: int) -> list[int]:
        return [plane for plane in self.loaded_planes if self._users(plane)[0] == product]

    def planes_ended_by(self, product: int) -> list[int]:
        return [plane for plane in self.loaded_planes if self._users(plane)[-1] == product]

    def _users(self, plane: int) -> list[int]:
        return [index for index, pair in enumerate(self.products) if plane in pair]

    @property
    def transposes(self) -> bool:
        """Whether A and B may be m- or n-major: wgmma transposes only 16-bit types."""
        return self.input_size == 2

    @property
    def is_integer(self) -> bool:
        return self.compute == "i32"

    @property
    def is_scaled(self) -> bool:
        return self.size == 1 and not self.is_integer

    @property
    def sum_type(self) -> Stored:
        return I32 if self.is_integer else F32

    @property
    def add(self) -> str:
        """The instruction that adds partial sums."""
        return "add.s32" if self.is_integer else "add.rn.f32"

    @property
    def map_type(self) -> str:
        """The tensor maps' element. TMA rounds to tf32 as it loads, where wgmma would truncate."""
        return "i8" if self.size == 1 else self.multiplied[0]


# `f8` takes e4m3 and e5m2 in any pairing. `f8_fast` is the same with fast_accumulation.
ElementName = Literal["f16", "bf16", "tf32", "f8", "f8_fast", "i8", "f32_split"]

_EIGHT_BIT_FLOATS = ("e4m3", "e5m2")
# Smallest first, so that only the last product is added at full magnitude.
_SIX_PRODUCTS = ((2, 0), (0, 2), (1, 1), (1, 0), (0, 1), (0, 0))

ELEMENTS = {
    element.name: element
    for element in (
        Element("f16", ("f16",), "f32", 2, ("f16",), 2, (F16, F32)),
        Element("bf16", ("bf16",), "f32", 2, ("bf16",), 2, (BF16, F32)),
        Element("tf32", ("f32",), "tf32", 4, ("tf32",), 4, (F32,)),
        Element("f8", _EIGHT_BIT_FLOATS, "f32", 1, _EIGHT_BIT_FLOATS, 1, (BF16, F16, F32)),
        Element("f8_fast", _EIGHT_BIT_FLOATS, "f32", 1, _EIGHT_BIT_FLOATS, 1, (BF16, F16, F32)),
        Element("i8", ("i8",), "i32", 1, ("s8",), 1, (I32, F32)),
        Element("f32_split", ("f32",), "f32_split", 4, ("bf16",), 2, (F32,), _SIX_PRODUCTS),
    )
}
