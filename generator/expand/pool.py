"""What the runtime knows about a pooling when it plans one. See docs/catalog.md."""

from .expression import Expr
from .window import strides_of

n, c, d, h, w = map(Expr, "ncdhw")
j, t, r, s = map(Expr, "jtrs")
k, m, p, q = map(Expr, "kmpq")
pad_c, pad_d, pad_h, pad_w = (Expr(f"pad_{axis}") for axis in "cdhw")
stride_c, stride_d, stride_h, stride_w = (Expr(f"stride_{axis}") for axis in "cdhw")

pass_, layout, mode, type = map(Expr, ("pass", "layout", "mode", "type"))
align_input, align_result = map(Expr, ("align_input", "align_result"))
align_output_gradient = Expr("align_output_gradient")

input_strides = strides_of(n, c, d, h, w)
output_strides = strides_of(n, k, m, p, q)

# The device.
sm_count, compute_capability = map(Expr, ("sm_count", "compute_capability"))
max_shared_bytes, l2_bytes = map(Expr, ("max_shared_bytes", "l2_bytes"))
resident_clusters = Expr("resident_clusters")

# Values that only a run supplies: for ptr() and tensor maps, directly or through select().
input, output_gradient, result, null = map(Expr, ("input", "output_gradient", "result", "null"))
