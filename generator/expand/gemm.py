"""What the runtime knows about a GEMM when it plans one. docs/catalog.md gives the meanings."""

from . import device
from .expression import Expr
from .extension import Extension

m, n, k, batch = map(Expr, ("m", "n", "k", "batch"))
lda, ldb, ldc, ldd = map(Expr, ("lda", "ldb", "ldc", "ldd"))
stride_a, stride_b, stride_c, stride_d = (Expr(f"stride_{x}") for x in "abcd")
transpose_a, transpose_b, sum_batch = map(Expr, ("transpose_a", "transpose_b", "sum_batch"))

type_a, type_b, type_c, type_d = (Expr(f"type_{x}") for x in "abcd")
type_bias, type_compute = map(Expr, ("type_bias", "type_compute"))
align_a, align_b, align_c, align_d, align_bias = (Expr(f"align_{x}") for x in (*"abcd", "bias"))

bias_axis, activation = map(Expr, ("bias_axis", "activation"))
c_after_activation = Expr("c_after_activation")
scale_mode_a, scale_mode_b = map(Expr, ("scale_mode_a", "scale_mode_b"))
batch_invariant, fast_accumulation = map(Expr, ("batch_invariant", "fast_accumulation"))
rounding, mantissa_bits, epilogue = map(Expr, ("rounding", "mantissa_bits", "epilogue"))
broadcast_c = Expr("broadcast_c")

# With the first, ldc is 0. With the second, C has one value for each row, ldc apart, or just one.
c_with_equal_rows = Extension("a C that is one row", broadcast_c == "per_column")
c_with_equal_columns = Extension("a C that is one column or number", broadcast_c >= "per_row")
EXTENSIONS = (c_with_equal_rows, c_with_equal_columns)

sm_count, compute_capability = device.sm_count, device.compute_capability
max_shared_bytes, l2_bytes = device.max_shared_bytes, device.l2_bytes
resident_clusters = device.resident_clusters

# Values that only a run supplies: for ptr(), f32() and tensor_map(), directly or through select().
a, b, c, d, bias, null = map(Expr, ("a", "b", "c", "d", "bias", "null"))
scale_a, scale_b = map(Expr, ("scale_a", "scale_b"))
alpha, beta = map(Expr, ("alpha", "beta"))
alpha_pointer, beta_pointer = map(Expr, ("alpha_pointer", "beta_pointer"))
epilogue_operands = tuple(Expr(f"epilogue_operand_{index}") for index in range(8))
random_offset_pointer = Expr("random_offset_pointer")
# Likewise, for u64().
random_seed, random_offset = map(Expr, ("random_seed", "random_offset"))
