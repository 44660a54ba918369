"""The inputs that mma.sync takes, and how a step of an operand lies in shared memory."""

from dataclasses import dataclass

THREADS = 128
CHUNK_BYTES = 16  # What one cp.async moves, and one row of an ldmatrix.
MMA_K_BYTES = 32  # Every type's instruction covers this much of k.


@dataclass(frozen=True)
class Inputs:
    type_a: str
    type_b: str
    compute: str
    size: int
    instruction: str
    target: str = "sm_80"

    @property
    def is_fp8(self) -> bool:
        return self.size == 1 and self.compute == "f32"


def _fp8(type_a: str, type_b: str) -> Inputs:
    return Inputs(type_a, type_b, "f32", 1, f"m16n8k32.row.col.f32.{type_a}.{type_b}.f32", "sm_89")


INPUTS = {
    "f16": Inputs("f16", "f16", "f32", 2, "m16n8k16.row.col.f32.f16.f16.f32"),
    "bf16": Inputs("bf16", "bf16", "f32", 2, "m16n8k16.row.col.f32.bf16.bf16.f32"),
    "tf32": Inputs("f32", "f32", "tf32", 4, "m16n8k8.row.col.f32.tf32.tf32.f32"),
    "i8": Inputs("i8", "i8", "i32", 1, "m16n8k32.row.col.s32.s8.s8.s32"),
    "e4m3": _fp8("e4m3", "e4m3"),
    "e5m2": _fp8("e5m2", "e5m2"),
    "e4m3_e5m2": _fp8("e4m3", "e5m2"),
    "e5m2_e4m3": _fp8("e5m2", "e4m3"),
}


@dataclass(frozen=True)
class Staged:
    """A tile's `rows` by `depth` elements of k, as lines that run the way global memory does."""

    name: str
    rows: int
    depth: int
    size: int
    is_k_major: bool
    start: int  # Within a stage, in bytes.

    @property
    def lines(self) -> int:
        return self.rows if self.is_k_major else self.depth

    @property
    def chunks_per_line(self) -> int:
        return (self.depth if self.is_k_major else self.rows) * self.size // CHUNK_BYTES

    @property
    def chunk_elements(self) -> int:
        return CHUNK_BYTES // self.size

    @property
    def lines_per_pass(self) -> int:
        """How many lines the block copies when each thread takes one chunk."""
        return THREADS // self.chunks_per_line

    @property
    def passes(self) -> int:
        return self.lines // self.lines_per_pass

    @property
    def uses_ldmatrix(self) -> bool:
        """It transposes only 16-bit elements."""
        return self.is_k_major or self.size == 2

    @property
    def pitch(self) -> int:
        """Padded so that a fragment's lines fall in different banks: 8 of 16 bytes, or 4 of 32."""
        return CHUNK_BYTES * (self.chunks_per_line + (1 if self.uses_ldmatrix else 2))

    @property
    def end(self) -> int:
        return self.start + self.lines * self.pitch

    def offset(self, row: int, k_bytes: int) -> int:
        """From the first element to the one at this row, this many bytes of k along."""
        if self.is_k_major:
            return row * self.pitch + k_bytes
        return k_bytes // self.size * self.pitch + row * self.size
