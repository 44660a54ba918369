"""Just enough of ELF64 to read a cubin's code and to swap it for other code."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
FUNCTION = 2


@dataclass(frozen=True)
class Section:
    index: int
    name: bytes
    header_offset: int
    offset: int
    size: int


def sections(image: bytes) -> Iterator[Section]:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    count, names_index = struct.unpack_from("<HH", image, 0x3C)
    places = [table + index * SECTION_HEADER.size for index in range(count)]
    headers = [SECTION_HEADER.unpack_from(image, place) for place in places]
    names = headers[names_index][4]
    for index, (place, header) in enumerate(zip(places, headers, strict=True)):
        name = image[names + header[0] : image.index(0, names + header[0])]
        yield Section(index, name, place, header[4], header[5])


def code_of(image: bytes) -> bytes:
    return b"".join(
        image[section.offset : section.offset + section.size]
        for section in sections(image)
        if section.name.startswith(b".text.")
    )


def with_code(image: bytes, code: bytes) -> bytes:
    """A copy of a cubin with one kernel, in which that kernel consists of `code`."""
    text = next(section for section in sections(image) if section.name.startswith(b".text."))
    symbols = next(section for section in sections(image) if section.name == b".symtab")
    result = bytearray(image + bytes(-len(image) % 128))
    struct.pack_into("<QQ", result, text.header_offset + 24, len(result), len(code))
    for place in range(symbols.offset, symbols.offset + symbols.size, SYMBOL.size):
        _, info, _, section, _, _ = SYMBOL.unpack_from(image, place)
        if section == text.index and info & 15 == FUNCTION:
            struct.pack_into("<Q", result, place + 16, len(code))
    return bytes(result) + code
