"""What lets the wgmma kernels give a direct sum's result on any data. redo.ptx.j2 does the work.

Two things can turn a sum into NaN or Inf that would not be so if its terms were added one by one:

- Zeros that fill a tile up, as between merged groups. Zero times an Inf or a NaN is NaN, which
  would reach results that the value is no term of. Such zeros are written as -0, and the tensor's
  own -0 as +0, so that the redo can leave them out.
- f32_split's planes, which hold neither Inf nor the largest values, and whose products are scaled
  up. See conv/shared/planes.ptx.j2.
"""

from dataclasses import dataclass

from generator.expand import Argument, Expr, Value, ptr, select, u32, u64

from ..shared.axes import Number
from .gather import Gather

_MINUS_ZERO = 0x80000000
_NO_ELEMENT = 0x7FFFFFFE  # A NaN that no widened element or sum of planes is.


@dataclass(frozen=True, eq=False)
class Dense:
    """The operand that is not gathered: a filter, or an output gradient."""

    pointer: Expr
    # The elements from one of f32_split's planes to the next.
    plane: Number
    has_zeros: Value


def redo_arguments(gather: Gather, dense: Dense) -> dict[str, Argument]:
    element, images = gather.element, gather.images
    arguments = {
        "redoes": u32(1 if element.planes > 1 else dense.has_zeros),
        "inserted_zero": u32(select(dense.has_zeros, _MINUS_ZERO, _NO_ELEMENT)),
        "gathered": ptr(images.pointer),
        "dense": ptr(dense.pointer),
        "pixel_pitch": u32(gather.pixel_pitch),
        **{f"extent_{x.name}": u32(x.size) for x in gather.windows},
    }
    if element.planes > 1:
        arguments["gathered_plane_bytes"] = u64(images.groups * gather.channels * element.size)
        arguments["dense_plane_bytes"] = u64(dense.plane * element.size)
    return arguments
