"""What the runtime knows about a convolution when it plans one. See docs/catalog.md."""

from . import device
from .expression import Expr, Value, Workspace
from .extension import Extension
from .window import strides_of

n, c, k, groups = map(Expr, ("n", "c", "k", "groups"))
d, h, w = map(Expr, "dhw")
t, r, s = map(Expr, "trs")
m, p, q = map(Expr, "mpq")
pad_d, pad_h, pad_w = (Expr(f"pad_{axis}") for axis in "dhw")
extra_pad_d, extra_pad_h, extra_pad_w = (Expr(f"extra_pad_{axis}") for axis in "dhw")
stride_d, stride_h, stride_w = (Expr(f"stride_{axis}") for axis in "dhw")
dilation_d, dilation_h, dilation_w = (Expr(f"dilation_{axis}") for axis in "dhw")

pass_, layout = map(Expr, ("pass", "layout"))
type, type_result, type_compute = map(Expr, ("type", "type_result", "type_compute"))
has_bias, activation = map(Expr, ("has_bias", "activation"))
direct_only, constant_filter = map(Expr, ("direct_only", "constant_filter"))
max_error_growth = Expr("max_error_growth")
align_input, align_filter = map(Expr, ("align_input", "align_filter"))
align_output_gradient, align_addend = map(Expr, ("align_output_gradient", "align_addend"))
align_result, align_bias = map(Expr, ("align_result", "align_bias"))

# It changes only m, p and q, so a kernel that takes those as given has little more to do.
asymmetric_padding = Extension(
    "asymmetric padding", (extra_pad_d != 0) | (extra_pad_h != 0) | (extra_pad_w != 0)
)
EXTENSIONS = (asymmetric_padding,)

group_c, group_k = c // groups, k // groups
taps, input_pixels, output_pixels = t * r * s, d * h * w, m * p * q
input_strides = strides_of(n, c, d, h, w)
filter_strides = strides_of(k, group_c, t, r, s)
output_strides = strides_of(n, k, m, p, q)

sm_count, compute_capability = device.sm_count, device.compute_capability
max_shared_bytes, l2_bytes = device.max_shared_bytes, device.l2_bytes
resident_clusters = device.resident_clusters

# Values that only a run supplies: for ptr(), f32() and tensor maps, directly or through select().
input, filter, output_gradient = map(Expr, ("input", "filter", "output_gradient"))
addend, result, bias, null = map(Expr, ("addend", "result", "bias", "null"))
alpha, beta = map(Expr, ("alpha", "beta"))
alpha_pointer, beta_pointer = map(Expr, ("alpha_pointer", "beta_pointer"))


def prepared_filter(size: Value) -> Workspace:
    """The slice for a transformed filter. The steps that take `filter` fill it, from that alone."""
    return Workspace("prepared_filter", size)
