"""Finds the fields of registers and immediates from the effect of flipping each bit."""

import struct
from collections.abc import Callable

from .form import Number, deposit, extract
from .text import ZERO, Text

Flips = dict[int, Text | None]

FLOAT_BITS = tuple(range(32, 64))
HARMLESS_FLOAT = 0x3E553D33  # Finite, and different in each format and half.
FLOAT_FORMATS: dict[str, tuple[int, Callable[[int], float]]] = {
    "f32": (32, lambda bits: struct.unpack("<f", struct.pack("<I", bits))[0]),
    "f64": (32, lambda bits: struct.unpack("<d", struct.pack("<Q", bits << 32))[0]),
    "f16": (16, lambda bits: struct.unpack("<e", struct.pack("<H", bits))[0]),
    "bf16": (16, lambda bits: struct.unpack("<f", struct.pack("<I", bits << 16))[0]),
}
# Aligned for any width, and more than one flip away from RZ or PT, which change the text's shape.
HARMLESS_REGISTER = {"R": 32, "UR": 8, "desc": 8, "P": 1, "UP": 1, "B": 1}


def _fit_float(number: Number, word: int, value: float) -> None:
    for name, (width, read) in FLOAT_FORMATS.items():
        for start in range(32, 64, width):
            bits = tuple(range(start, start + width))
            if abs(read(extract(word, bits)) - value) <= abs(value) * 1e-12:
                number.bits, number.float_format = bits, name
                return


def _weights(word: int, value: int, flipped: dict[int, int]) -> dict[int, tuple[int, bool]]:
    """For each power of two, the bit that adds it, and whether it subtracts it instead."""
    found: dict[int, tuple[int, bool]] = {}
    for bit, other in flipped.items():
        weight = value - other if word >> bit & 1 else other - value
        if weight.bit_count() == 1:
            found.setdefault(abs(weight).bit_length() - 1, (bit, weight < 0))
    return found


def _fit_integer(number: Number, word: int, value: int, flipped: dict[int, int]) -> None:
    weights = _weights(word, value, flipped)
    number.shift = power = min(weights, default=0)
    while power in weights and not number.signed:
        bit, number.signed = weights[power]
        number.bits += (bit,)
        power += 1
    number.bias = value - number.value_in(word)


def _fit_register(
    number: Number, word: int, value: int, flipped: dict[int, int], size: int
) -> None:
    ones = (1 << size) - 1
    known = {bit: ones if other == ZERO else other for bit, other in flipped.items()}
    weights = _weights(word, ones if value == ZERO else value, known)
    if weights:
        # A flip that misaligns the register may be illegal; its place follows from the others.
        power = min(weights)
        bit, number.inverted = weights[power]
        number.bits = tuple(weights.get(index, (bit - power + index,))[0] for index in range(size))
    if value != ZERO or not weights:
        number.bias = value - number.value_in(word)


def find_numbers(word: int, text: Text, flips: Flips, uniform_size: int) -> list[Number]:
    sizes = {"R": 8, "UR": uniform_size, "desc": uniform_size, "P": 3, "UP": 3, "B": 4}
    # The suffix of an address register may vanish along with RZ, so there marks may differ too.
    alike = {
        bit: other
        for bit, other in flips.items()
        if other
        and other.shape == text.shape
        and (other.marks == text.marks or ZERO in text.numbers)
        and other.numbers != text.numbers
    }
    numbers = [
        Number(index, part)
        for index, operand in enumerate(text.shape.operands)
        for part in operand.parts
    ]
    for index, (number, value) in enumerate(zip(numbers, text.numbers, strict=True)):
        if number.part == "float":
            _fit_float(number, word, value)
            continue
        flipped = {
            bit: int(other.numbers[index])
            for bit, other in alike.items()
            if other.numbers[index] != value
        }
        if number.is_register:
            _fit_register(number, word, int(value), flipped, sizes[number.part])
        else:
            _fit_integer(number, word, int(value), flipped)
    return numbers


def with_harmless_numbers(word: int, numbers: list[Number]) -> int:
    """Moves every number away from the values that nvdisasm prints in a special way."""
    for number in numbers:
        if number.part == "float":
            word = deposit(word, FLOAT_BITS, HARMLESS_FLOAT)
        elif number.is_register:
            word = number.with_value(word, HARMLESS_REGISTER[number.part] + number.bias)
        elif len(number.bits) > 2:
            word = deposit(word, number.bits, 0b101)
    return word
