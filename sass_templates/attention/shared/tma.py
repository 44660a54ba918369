"""Attention's tensors as TMA reads them."""

from generator.expand import Argument, all_of, select, tensor_map
from generator.expand.members import Tensor

from .problem import Requirement


def tile_map(tensor: Tensor, rows: int) -> Argument:
    """For kit::load_tile. An axis of one element may have any stride, which TMA would refuse."""
    axes = zip(tensor.extents[2::-1], tensor.strides[2::-1], strict=True)
    return tensor_map(
        tensor,
        element=tensor.type,
        extents=tensor.extents[::-1],
        strides=[select(extent == 1, 16, 2 * stride) for extent, stride in axes],
        box=[64, rows, 1, 1],
        swizzle=128,
    )


def addressable(*tensors: Tensor) -> Requirement:
    axes = (axis for x in tensors for axis in zip(x.extents[:3], x.strides[:3], strict=True))
    tests = ((extent == 1) | ((stride > 0) & (stride < 2**39)) for extent, stride in axes)
    return all_of(*tests), "TMA takes strides from 1 to below 2^39"
