"""The sizes of packed weights, as expressions. layout.cuh says what lies where."""

from dataclasses import dataclass

from generator.expand import Expr, Value, ceil_div, extent, i32, minimum, round_up, select
from generator.expand.arguments import Arguments
from generator.expand.members import Field

FORMATS = ("int4", "int8", "mxfp4")
HEADER_BYTES = 128
STRIP_ROWS, STEP_TERMS = 16, 128


def code_bytes(format: str) -> int:
    return STRIP_ROWS * STEP_TERMS // (1 if format == "int8" else 2)


def record_bytes(format: str) -> int:
    return STRIP_ROWS * (1 if format == "mxfp4" else 3)


def group_field(weights: Expr) -> Field:
    """How many neighbouring weights of a row share a scale."""
    return extent(select(weights == "mxfp4", 32, 128), trials=[32, 64, 96, 128, 256])


@dataclass(frozen=True, eq=False)
class Layout:
    weights: Expr
    type: Expr
    gate: Expr
    reordered: Expr
    experts: Value
    weight_rows: Expr
    k: Expr
    group: Expr

    @property
    def strips(self) -> Expr:
        return round_up(self.weight_rows, 8 * STRIP_ROWS) // STRIP_ROWS

    @property
    def steps(self) -> Expr:
        return ceil_div(self.k, STEP_TERMS)

    @property
    def span_shift(self) -> Expr:
        """A record of scales serves 32 << span_shift terms."""
        is_whole = (self.group % STEP_TERMS == 0) | (self.group >= self.k)
        return select(is_whole, 2, select(self.group % 64 == 0, 1, 0))

    @property
    def strip_record_bytes(self) -> Expr:
        """The bytes of all the scale records of one tile."""
        record = select(self.weights == "mxfp4", record_bytes("mxfp4"), record_bytes("int4"))
        return 4 * record >> self.span_shift

    @property
    def step_bytes(self) -> Expr:
        codes = select(self.weights == "int8", code_bytes("int8"), code_bytes("int4"))
        return self.strips * (codes + self.strip_record_bytes)

    @property
    def order_offset(self) -> Expr:
        return HEADER_BYTES + self.steps * self.step_bytes * self.experts

    @property
    def words(self) -> Expr:
        return self.order_offset // 4 + self.reordered * self.experts * self.k

    def rules(self) -> list[tuple[Value, str]]:
        return [
            (
                (self.group % 32 == 0) | (self.group >= self.k),
                "group is {group}, but must be a multiple of 32, or at least k = {k}",
            ),
            (
                (self.weights != "mxfp4") | (self.group == 32),
                "group is {group}, but 32 weights share a scale in the format mxfp4",
            ),
            (
                ~self.reordered | (self.weights == "int4") | (self.weights == "int8"),
                "weights is {weights}, but only int4 and int8 can be reordered",
            ),
        ]

    def argument(self) -> Arguments:
        """A weight_only::Layout."""
        return {
            "format": i32((self.weights == "int8") + 2 * (self.weights == "mxfp4")),
            "is_bf16": i32(self.type == "bf16"),
            "gate": i32(self.gate),
            "is_reordered": i32(self.reordered),
            "experts": i32(self.experts),
            "rows": i32(self.weight_rows),
            "k": i32(self.k),
            "group": i32(minimum(self.group, self.k)),
        }
