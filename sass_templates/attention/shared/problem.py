"""What the attention families share. Each function gives a struct of shared/problem.cuh."""

from generator.expand import (
    Argument,
    Expr,
    Value,
    all_of,
    ceil_div,
    f32,
    i32,
    i64,
    ptr,
    select,
)
from generator.expand.members import Tensor

from ..operation import Attention as op

Struct = dict[str, Argument]
Requirement = tuple[Value, str]

group = op.heads // op.kv_heads  # The query heads that share a key head.
is_empty = (op.batch == 0) | (op.q_len == 0) | (op.kv_len == 0)

# attention_empty serves the empty problems, so no other family need.
NOT_EMPTY: Requirement = (~is_empty, "there must be queries and keys")
NO_SOFTCAP: Requirement = (~op.has_softcap, "it has no soft-capping")
# For kernels that take band() and not sequences().
DENSE: Requirement = (
    ~(op.has_device_lengths | op.page_table.is_used),
    "it takes no packed sequences, lengths on the device or pages",
)


def aligned(*tensors: Tensor) -> Requirement:
    tests = (~tensor.is_used | tensor.is_aligned(16) for tensor in tensors)
    return all_of(*tests), "every row must start at a multiple of 16 bytes"


def view(tensor: Tensor) -> Struct:
    """A View, of q, k, v, o, a gradient, or a log-sum-exp."""
    batch, head, row = map(i64, tensor.strides[:3])
    return {"data": ptr(tensor), "batch_stride": batch, "head_stride": head, "row_stride": row}


def scale() -> Struct:
    return {"given": f32(op.scale), "head_dim": i32(op.head_dim)}


def band() -> Struct:
    return {field.name: i32(field) for field in (op.q_len, op.kv_len, op.lowest, op.highest)}


def sequences() -> dict[str, Argument | Struct]:
    def packing(offsets: Tensor, rows: Expr) -> Struct:
        return {"offsets": ptr(offsets), "batch": i32(op.batch), "rows": i32(rows)}

    return {
        "queries": packing(op.q_offsets, op.q_len),
        "keys": packing(op.kv_offsets, op.kv_len),
        "kv_lengths": ptr(op.kv_lengths),
        "keys_before": i32(op.keys_before),
        "keys_after": i32(op.keys_after),
        "is_bottom_right": i32(op.diagonal == "bottom_right"),
    }


def mask() -> Struct:
    names = ("batch_stride", "head_stride", "row_stride", "column_stride")
    axes = zip(names, op.mask.extents, op.mask.strides, strict=True)
    strides = {name: i64(select(size == 1, 0, stride)) for name, size, stride in axes}
    return {"data": ptr(op.mask), "type": i32(op.mask_type), **strides}


def page_table() -> Struct:
    return {
        "entries": ptr(op.page_table),
        "stride": i64(op.page_table.strides[0]),
        "pages": i32(op.pages),
        "page_size": i32(op.page_size),
    }


def query_tiles(size: Value) -> Expr:
    """How many tiles Packing::tile() numbers, over the whole batch."""
    return _tiles(op.q_offsets, op.q_len, size)


def key_tiles(size: Value) -> Expr:
    return _tiles(op.kv_offsets, op.kv_len, size)


def _tiles(offsets: Tensor, rows: Expr, size: Value) -> Expr:
    return select(offsets.is_used, rows // size + op.batch + 2, op.batch * ceil_div(rows, size))
