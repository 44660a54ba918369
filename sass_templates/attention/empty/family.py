"""Problems with no queries or no keys, so that the other families need not think of them."""

from dataclasses import dataclass

from generator.expand import (
    Family,
    Kernel,
    Step,
    Variant,
    ceil_div,
    i32,
    maximum,
    minimum,
    ptr,
    size_of,
)

from ..operation import Attention as op
from ..shared import problem

_THREADS = 256
_MOST_BLOCKS = 4096


@dataclass(frozen=True)
class Empty(Family):
    def variant(self) -> Variant:
        name = "attention_empty"
        views = {each.name: problem.view(each) for each in (op.o, op.lse, op.dq, op.dk, op.dv)}
        sizes = (op.q_batch, op.heads, op.q_len, op.kv_batch, op.kv_heads, op.kv_rows, op.head_dim)
        blocks = ceil_div(maximum(op.q.elements, op.k.elements, 1), _THREADS)
        step = Step(
            kernel=Kernel(name, "attention/empty/fill.cu", "sm_80"),
            grid=[minimum(blocks, _MOST_BLOCKS)],
            block=[_THREADS],
            arguments={
                **views,
                "sinks": ptr(op.sinks),
                "dsinks": ptr(op.dsinks),
                **{size.name: i32(size) for size in sizes},
            },
        )
        requires = [
            (problem.is_empty, "there must be no queries or no keys"),
            (size_of(op.type) == 2, "the type must have 16 bits"),
        ]
        operands = (op.q, op.k, op.v, op.saved_o, op.saved_lse, op.o_gradient)
        options = (op.mask, op.q_offsets, op.kv_offsets, op.kv_lengths, op.page_table)
        return Variant(name=name, requires=requires, steps=[step], ignores=operands + options)
