"""The host's half of pipeline.cuh and factor.cuh."""

from dataclasses import dataclass

from generator.expand import (
    ELEMENT_TYPES,
    Argument,
    Arguments,
    Expr,
    Value,
    ceil_div,
    gemm,
    i32,
    maximum,
    minimum,
    select,
    tensor_map,
    u32,
)

from ...products.hopper.cost import Grid, Number, Stream, multiplying_ns, promotion_ns
from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.operands import is_addressable
from ...products.hopper.sources import A, B, Source
from ...products.hopper.tiling import STAGE_DEPTH_BYTES

MOST_STAGES = 16


@dataclass(frozen=True, eq=False)
class Factor:
    """A tile's `rows` of an operand, which `sharers` blocks have in common."""

    source: Source
    type: str
    rows: int
    sharers: Expr

    @property
    def size(self) -> int:
        return ELEMENT_TYPES[self.type].bits // 8

    @property
    def depth(self) -> int:
        return STAGE_DEPTH_BYTES // self.size

    @property
    def bytes(self) -> int:
        return self.rows * STAGE_DEPTH_BYTES

    @property
    def tiles(self) -> Expr:
        return ceil_div(self.source.extent, self.rows)

    @property
    def _span_rows(self) -> int:
        """The widest swizzle that divides the tile."""
        return next(rows for rows in (64, 32, 16) if self.rows % rows == 0)

    @property
    def _present_rows(self) -> Expr:
        """Only these are loaded, since boxes that reach far outside the tensor load slowly."""
        return minimum(self.source.extent, self.rows)

    @property
    def _box_rows(self) -> Expr:
        return select(self.source.is_mn_major, self._span_rows, self._present_rows)

    @property
    def _boxes(self) -> Expr:
        return ceil_div(self._present_rows, self._box_rows)

    @property
    def loaded_bytes(self) -> Expr:
        return self._boxes * self._box_rows * STAGE_DEPTH_BYTES

    def map(self) -> Argument:
        source, is_mn_major = self.source, self.source.is_mn_major

        def oriented(rows: Value, depth: Value) -> list[Value]:
            return [select(is_mn_major, rows, depth), select(is_mn_major, depth, rows)]

        is_batched = source.stride != 0
        return tensor_map(
            source.pointer,
            element="i8" if self.size == 1 else self.type,
            extents=[*oriented(source.extent, gemm.k), select(is_batched, gemm.batch, 1)],
            strides=[
                source.leading * self.size,
                select(is_batched, source.stride, source.leading) * self.size,
            ],
            box=[*oriented(self._box_rows, self.depth), 1],
            swizzle=select(is_mn_major, 2 * self._span_rows, STAGE_DEPTH_BYTES),
        )

    def arguments(self) -> Arguments:
        return {
            "boxes": i32(self._boxes),
            "is_k_major": u32(~self.source.is_mn_major),
            "is_batched": u32(self.source.stride != 0),
        }

    def stream(self, name: str, cluster_tiles: Expr) -> Stream:
        source = self.source
        return Stream(
            name=name,
            extent=source.extent,
            matrix_bytes=source.extent * gemm.k * self.size,
            matrices=select(source.stride == 0, 1, gemm.batch),
            pitch=source.leading * self.size,
            is_mn_major=source.is_mn_major,
            tile_rows=self.rows,
            loaded_rows=self._boxes * self._box_rows,
            sharers=self.sharers,
            cluster_tiles=cluster_tiles,
            has_narrow_boxes=self._span_rows < 64,
        )


@dataclass(frozen=True, eq=False)
class Pipeline:
    """At most one of the factors is shared."""

    first: Factor
    second: Factor

    @property
    def sharers(self) -> Expr:
        return self.first.sharers * self.second.sharers

    @property
    def stage_bytes(self) -> int:
        return self.first.bytes + self.second.bytes

    @property
    def steps(self) -> Expr:
        return ceil_div(gemm.k, self.first.depth)

    def arguments(self, stages: Value) -> Arguments:
        first, second = self.first, self.second
        return {
            "first_map": first.map(),
            "second_map": second.map(),
            "first": first.arguments(),
            "second": second.arguments(),
            "stages": u32(stages),
            "stage_bytes": u32(self.stage_bytes),
            "second_offset": u32(first.bytes),
            "loaded_bytes": u32(first.loaded_bytes + second.loaded_bytes),
            "sharing": u32(select(first.sharers != 1, 1, select(second.sharers != 1, 2, 0))),
            "sharers": u32(self.sharers),
        }

    def requires(self) -> list[tuple[Value, str]]:
        name, size = self.first.type, self.first.size
        a, b = (is_addressable(x.alignment, x.leading, x.stride, size) for x in (A, B))
        has_layout = ~A.is_mn_major & ~B.is_mn_major
        return [
            ((gemm.type_a == name) & (gemm.type_b == name), f"A and B must be {name}"),
            *([(has_layout, "the layout must be nt")] if size == 1 else []),
            (~gemm.sum_batch, "it does not add up a batch"),
            (~gemm.batch_invariant, "its epilogue rounds differently from other families'"),
            (gemm.k > 0, "k must not be 0"),
            (maximum(gemm.m, gemm.n, gemm.k) < MAX_EXTENT, "m, n and k must be below 2^31 - 4096"),
            (a & b, "each row of A and B must start on 16 bytes"),
            (
                (self.first.sharers <= self.second.tiles)
                & (self.second.sharers <= self.first.tiles),
                "a cluster must not have more tiles than the matrix",
            ),
        ]

    @property
    def step_ns(self) -> Expr:
        """How long an SM multiplies one stage."""
        step_ns = multiplying_ns(self.first.rows, self.second.rows, self.stage_bytes)
        return step_ns + promotion_ns(self.first.rows, step_ns) if self.first.size == 1 else step_ns

    def grid(
        self,
        *,
        blocks: Expr,
        steps: Expr,
        stages: Number,
        parts: Number = 1,
        resident: Number = 1,
        band: Expr | None = None,
    ) -> Grid:
        """What the cost model needs to know of a launch."""
        return Grid(
            first=self.first.stream("first", self.second.sharers),
            second=self.second.stream("second", self.first.sharers),
            blocks=blocks,
            cluster=self.sharers * parts,
            resident=resident,
            steps=steps,
            depth=self.first.depth,
            stages=stages,
            stage_bytes=self.stage_bytes,
            multiplying_ns=self.step_ns,
            band=band,
        )
