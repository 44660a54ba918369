"""A filter gradient that is summed in parts, which a second kernel adds up in a fixed order."""

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Kernel,
    Step,
    Workspace,
    ceil_div,
    conv,
    device,
    ptr,
    select,
    u32,
    u64,
)

from ...common.portable import CODES
from .epilogue import epilogue_arguments

WARPS = 8
BLOCK_ELEMENTS = 128


class PartialSums:
    """Each part is an f32 tensor that is laid out like the filter."""

    def __init__(self, parts: Expr) -> None:
        self.parts, self.is_needed = parts, parts > 1
        self.elements = conv.k * conv.group_c * conv.taps
        self.bytes = select(self.is_needed, 4 * parts * self.elements, 0)
        self.slice = Workspace("partials", self.bytes)

    def arguments(self) -> dict[str, Argument]:
        """The arguments of the kernel that computes the partial sums."""
        return {
            "parts": u32(self.parts),
            "part_stride": u64(self.elements),
            **epilogue_arguments(self.is_needed, self.slice),
        }

    def members(self) -> Arguments:
        """Of a PartialSums of epilogue.cuh."""
        epilogue = epilogue_arguments(self.is_needed, self.slice)
        return {"part_stride": u64(self.elements), "epilogue": epilogue}

    def cost_ns(self) -> Expr:
        return select(
            self.is_needed, 3000 + 20 * self.parts + self.bytes // device.bandwidth(33), 0
        )

    def step(self) -> Step:
        context = {"codes": CODES, "warps": WARPS}
        return Step(
            kernel=Kernel("conv_add_parts", "conv/shared/add_parts.ptx.j2", "sm_80", context),
            when=self.is_needed,
            grid=[ceil_div(self.elements, BLOCK_ELEMENTS)],
            block=[32, WARPS],
            arguments={
                "partials": ptr(self.slice),
                "parts": u32(self.parts),
                "elements": u64(self.elements),
                **epilogue_arguments(),
            },
        )
