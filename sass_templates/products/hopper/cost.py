"""Estimates, in nanoseconds, that both wgmma families use. The shares were fitted on an H100."""

from generator.expand import Expr, Value, device, gemm, maximum, minimum, select, size_of

from .launch import Launch
from .tiling import STAGE_DEPTH_BYTES

DRAM_BYTES_PER_NS = device.bandwidth(97)
L2_BYTES_PER_NS_PER_SM = device.per_ns(55.6)
SHARED_BYTES_PER_NS_PER_SM = device.per_ns(124)
# Multiply-adds, times the bytes of an element.
TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM = device.per_ns(3384)
LEAST_STEP_NS = 135
OUTSIDE_ROW_NS = 2
REPACK_LAUNCH_NS = 2600


def loaded_bytes(launch: Launch) -> Expr:
    """What one block asks of L2 in a step."""
    a_bytes = launch.a_rows * STAGE_DEPTH_BYTES
    return a_bytes // launch.cluster_n + launch.tiling.b_bytes // launch.cluster_m


def straddling_bytes(launch: Launch) -> Expr:
    """The part of that from rows which do not start on a cache line, and so touch two."""
    a, b = (
        ~x.is_repacked & (x.source.leading * launch.element.size % 128 != 0)
        for x in (launch.a, launch.b)
    )
    a_bytes = launch.a_rows * STAGE_DEPTH_BYTES // launch.cluster_n
    return select(a, a_bytes, 0) + select(b, launch.tiling.b_bytes // launch.cluster_m, 0)


def step_ns(launch: Launch) -> Expr:
    """One stage on one SM: the slowest of the tensor cores, shared memory and L2."""
    tiling = launch.tiling
    tensor = tiling.tile_m * tiling.tile_n * STAGE_DEPTH_BYTES // TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM
    products = len(launch.element.products) // launch.element.planes
    tensor *= products
    if tiling.type == "f8":
        # A lone warpgroup leaves the tensor cores idle while it adds up a block.
        tensor += tensor // 8 + (90 if tiling.tile_m == 64 else 0)
    # TMA writes the stage, and each warpgroup reads its 64 rows of A and all of B.
    read = products * tiling.tile_m // 64 * (64 * STAGE_DEPTH_BYTES + tiling.b_bytes)
    shared = (launch.stage_bytes + read) // SHARED_BYTES_PER_NS_PER_SM
    # Boxes that lie outside the matrix load slowly.
    outside = maximum(tiling.tile_n - launch.n, 0) + maximum(launch.a_rows - launch.m, 0)
    loading = loaded_bytes(launch) // L2_BYTES_PER_NS_PER_SM + outside * OUTSIDE_ROW_NS
    # Every byte from L2 costs power, so it slows a kernel a little even when it is hidden.
    return maximum(maximum(tensor, shared) + loading // 11, loading, LEAST_STEP_NS)


def memory_ns(launch: Launch) -> Expr:
    """Reading A and B and writing D, once each."""
    size = launch.element.size * launch.element.planes
    a_bytes = launch.m * launch.a.matrices * gemm.k * size
    b_bytes = launch.n * launch.b.matrices * gemm.k * size
    if launch.element.transposes and launch.tiling.b_span < 128:
        # DRAM delivers half lines more slowly.
        is_cut = launch.b.is_mn_major & (launch.n > launch.tiling.tile_n)
        b_bytes = b_bytes * select(is_cut, 135, 100) // 100
    d_bytes = gemm.m * gemm.n * launch.outputs * size_of(gemm.type_d)
    return (a_bytes + b_bytes + d_bytes) // DRAM_BYTES_PER_NS


def common_terms(launch: Launch, main_loop: Expr, loads: Expr) -> dict[str, Value]:
    """The cost terms of both wgmma families, for a grid that loads `loads` stages in all."""
    memory = memory_ns(launch)
    return {
        "launch": 1200,
        "main_loop": main_loop,
        "memory": maximum(memory - main_loop, 0),
        "contention": minimum(memory, main_loop) // 6,
        "l2_traffic": loads * loaded_bytes(launch) // 60000,
        "straddling": loads * straddling_bytes(launch) // 60000,
        "repack": repack_ns(launch),
    }


def repack_ns(launch: Launch) -> Expr:
    written = launch.a.packed_bytes + launch.b.packed_bytes
    return select(written > 0, REPACK_LAUNCH_NS + 2 * written // DRAM_BYTES_PER_NS, 0)
