"""A spec's [[epilogues]]: expressions that a product's kernels apply to each result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EpilogueOperand:
    name: str
    shape: str
    type: str

    @property
    def varies_along_row(self) -> bool:
        return self.shape in ("matrix", "per_column")


@dataclass(frozen=True)
class Epilogue:
    name: str
    expression: str
    operands: tuple[EpilogueOperand, ...]
    approximate: bool

    def __str__(self) -> str:
        return self.name

    @property
    def number(self) -> int:
        """The value of `gemm.epilogue`: 62 bits of the name's FNV-1a hash, made odd."""
        number = 0xCBF29CE484222325
        for byte in self.name.encode():
            number = (number ^ byte) * 0x100000001B3 % 2**64
        return number >> 2 | 1
