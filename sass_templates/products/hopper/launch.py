"""The requirements and arguments that the Hopper families have in common."""

from generator.expand import (
    Argument,
    Expr,
    Value,
    ceil_div,
    define,
    gemm,
    maximum,
    one_of,
    select,
    u32,
)

from .elements import Element
from .operands import Operand
from .tiling import STAGE_DEPTH_BYTES, Tiling

# TMA's coordinates are signed 32-bit numbers, and a cluster's tiles may overhang the matrix.
MAX_EXTENT = 2**31 - 2**12


def type_requirements(element: Element) -> list[tuple[Value, str]]:
    outputs = [stored.name for stored in element.outputs]
    tests: list[tuple[Value, str]] = [
        (
            one_of(gemm.type_a, *element.inputs) & one_of(gemm.type_b, *element.inputs),
            f"A and B must be {' or '.join(element.inputs)}",
        ),
        (gemm.type_compute == element.compute, f"the arithmetic must be {element.compute}"),
        (
            one_of(gemm.type_c, *outputs)
            & one_of(gemm.type_d, *outputs)
            & one_of(gemm.type_bias, *outputs),
            f"C, D and the bias must each be {' or '.join(outputs)}",
        ),
    ]
    if element.name == "f8_fast":
        tests.append((gemm.fast_accumulation, "fast_accumulation must be allowed"))
    if element.is_integer:
        tests.append(
            (one_of(gemm.activation, "none", "relu"), "the activation must be none or relu")
        )
    if not element.is_scaled:
        unscaled = (gemm.scale_mode_a == "none") & (gemm.scale_mode_b == "none")
        tests.append((unscaled, "only 8-bit floats have scales"))
    return tests


class Launch:
    """A tiling applied to a problem, with `cluster_m` by `cluster_n` blocks sharing their loads."""

    def __init__(
        self, tiling: Tiling, cluster_m: Expr, cluster_n: Expr, a_rows: Expr | int
    ) -> None:
        self.tiling, self.element = tiling, tiling.element
        self.cluster_m, self.cluster_n, self.a_rows = cluster_m, cluster_n, a_rows
        self.a, self.b = (
            Operand(source, self.element, source.name in tiling.mn_major_operands)
            for source in tiling.sources
        )
        self.m, self.n = self.a.source.extent, self.b.source.extent
        self.outputs = define("outputs", select(gemm.sum_batch, 1, gemm.batch))
        self.patches_m = define("patches_m", ceil_div(ceil_div(self.m, tiling.tile_m), cluster_m))
        self.patches_n = define("patches_n", ceil_div(ceil_div(self.n, tiling.tile_n), cluster_n))
        self.patches = define("patches", self.patches_m * self.patches_n * self.outputs)
        self.k_blocks = ceil_div(gemm.k, tiling.tile_k)
        self.blocks = define("blocks", self.k_blocks * select(gemm.sum_batch, gemm.batch, 1))
        # wgmma reads a whole tile of A however few rows were loaded, and must stay in its stage.
        stage_rows = maximum(a_rows + tiling.tile_n, tiling.tile_m)
        self.stage_bytes = define("stage_bytes", stage_rows * STAGE_DEPTH_BYTES)

    def requires(self) -> list[tuple[Value, str]]:
        element = self.element
        counts = (self.patches * 8, self.blocks * 8, gemm.batch * element.planes)
        repacked = (x.is_repacked * x.matrix_threads for x in (self.a, self.b))
        return [
            *type_requirements(element),
            (maximum(gemm.m, gemm.n, gemm.k) < MAX_EXTENT, "m, n and k must be below 2^31 - 4096"),
            (maximum(*counts) < MAX_EXTENT, "there must be under 2^28 tiles and blocks of k"),
            (maximum(*repacked) < MAX_EXTENT, "a matrix to be repacked must be under 128 GiB"),
            (
                (self.cluster_m <= ceil_div(self.m, self.tiling.tile_m))
                & (self.cluster_n <= ceil_div(self.n, self.tiling.tile_n)),
                "a cluster must not have more tiles than the matrix",
            ),
        ]

    def load_arguments(self, stages: Value) -> dict[str, Argument]:
        tiling, cluster_m, cluster_n = self.tiling, self.cluster_m, self.cluster_n
        form: Value = 0
        if tiling.mn_major_operands:
            form = select(self.a.is_mn_major, 1, 0) + select(self.b.is_mn_major, 2, 0)
        elif self.element.is_scaled:
            form = (gemm.type_a == "e5m2") + (gemm.type_b == "e5m2") * 2
        one = Expr("1")
        row_of_cluster = (one << cluster_m) - 1
        return {
            **self.a.map_arguments(self.a_rows, 128, sharers=cluster_n),
            **self.b.map_arguments(tiling.tile_n, tiling.b_span, sharers=cluster_m),
            "form": u32(form),
            "k_blocks": u32(self.k_blocks),
            "stages": u32(stages),
            "stage_bytes": u32(self.stage_bytes),
            "a_bytes": u32(self.a_rows * STAGE_DEPTH_BYTES),
            "cluster_m": u32(cluster_m),
            "cluster_n": u32(cluster_n),
            # The ranks that share rank 0's operands, a bit each.
            "a_sharers": u32(((one << cluster_m * cluster_n) - 1) // row_of_cluster),
            "b_sharers": u32(row_of_cluster),
        }
