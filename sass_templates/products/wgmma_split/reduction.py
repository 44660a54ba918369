"""The second kernel of a product whose k is split among several clusters."""

from generator.expand import (
    CONSTANTS,
    Expr,
    Kernel,
    Step,
    Workspace,
    ceil_div,
    gemm,
    ptr,
    select,
    u32,
)

from ..hopper.cost import DRAM_BYTES_PER_NS
from ..hopper.elements import F32
from ..hopper.epilogue import epilogue_arguments
from ..hopper.launch import Launch

THREADS = 128
LAUNCH_NS, SLICE_NS = 700, 70  # A thread adds up the slices one after another.


class Reduction:
    def __init__(self, launch: Launch, slices: Expr) -> None:
        self.launch, self.slices = launch, slices
        self.is_needed = slices > 1
        self.row_quads = ceil_div(gemm.n, 4)
        self.bytes = select(
            self.is_needed, launch.outputs * slices * gemm.m * self.row_quads * 16, 0
        )
        self.partials = Workspace("partials", self.bytes)

    def cost_ns(self) -> Expr:
        adding = self.slices * SLICE_NS + self.bytes // DRAM_BYTES_PER_NS
        return select(self.is_needed, LAUNCH_NS + adding, 0)

    def step(self) -> Step:
        tiling = self.launch.tiling
        context = {"g": tiling, "codes": CONSTANTS, "f32": F32, "threads": THREADS}
        name = f"gemm_wgmma_reduce_{tiling.type}"
        return Step(
            kernel=Kernel(name, "products/wgmma_split/reduce.ptx.j2", "sm_90a", context),
            when=self.is_needed,
            grid=[ceil_div(gemm.m * self.row_quads, THREADS), self.launch.outputs],
            block=[THREADS],
            dependent=1,
            arguments={
                "partials": ptr(self.partials),
                "steps": u32(self.slices),
                "row_quads": u32(self.row_quads),
                **epilogue_arguments(tiling.element, is_custom=tiling.is_custom),
            },
        )
