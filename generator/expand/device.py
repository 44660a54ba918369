"""What the runtime knows about the GPU when it plans any operation. See docs/catalog.md."""

from .expression import Expr, maximum

sm_count, compute_capability = map(Expr, ("sm_count", "compute_capability"))
max_shared_bytes, l2_bytes = map(Expr, ("max_shared_bytes", "l2_bytes"))
shared_bytes_per_sm = Expr("shared_bytes_per_sm")
resident_clusters = Expr("resident_clusters")

clock_mhz, bytes_per_ns = map(Expr, ("clock_mhz", "bytes_per_ns"))
ffma_per_cycle, mma_per_cycle = map(Expr, ("ffma_per_cycle", "mma_per_cycle"))
tensor_per_cycle = Expr("tensor_per_cycle")
# The multiply-adds of the whole GPU.
ffma_per_ns = sm_count * ffma_per_cycle * clock_mhz // 1000
mma_per_ns = sm_count * mma_per_cycle * clock_mhz // 1000


def per_ns(per_cycle: float) -> Expr:
    """A rate that follows the SMs' clock."""
    return maximum(clock_mhz * round(1000 * per_cycle) // 1_000_000, 1)


def bandwidth(percent: int) -> Expr:
    """The bytes that a kernel moves in a nanosecond, if it reaches that share of a copy's rate."""
    return maximum(bytes_per_ns * percent // 100, 1)
