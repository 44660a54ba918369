// The C API with cuBLAS's arguments. A column-major matrix is its own transpose in row-major, so
// C = op(A) op(B) is computed as C' = op(B)' op(A)', with the operands swapped.
#include <cmath>
#include <cstdlib>

#include "lib/api/calls.hpp"

using namespace warpwright::runtime;

namespace {

// Values of cudaDataType and cublasComputeType_t, which their ABI fixes.
enum DataType : std::uint8_t {
  r_32f = 0,
  r_16f = 2,
  r_8i = 3,
  r_32i = 10,
  r_16bf = 14,
  r_8f_e4m3 = 28,
  r_8f_e5m2 = 29
};
enum ComputeType : std::uint8_t {
  compute_16f = 64,
  compute_16f_pedantic = 65,
  compute_32f = 68,
  compute_32f_pedantic = 69,
  compute_32i = 72,
  compute_32i_pedantic = 73,
  compute_32f_fast_16f = 74,
  compute_32f_fast_16bf = 75,
  compute_32f_fast_tf32 = 77,
  compute_32f_emulated_16bfx9 = 78
};

ww_type storage_type(const char* name, int type) {
  constexpr std::pair<int, ww_type> types[] = {
      {r_32f, WW_TYPE_F32}, {r_16f, WW_TYPE_F16},      {r_16bf, WW_TYPE_BF16},   {r_8i, WW_TYPE_I8},
      {r_32i, WW_TYPE_I32}, {r_8f_e4m3, WW_TYPE_E4M3}, {r_8f_e5m2, WW_TYPE_E5M2}};
  for (const auto& [theirs, ours] : types) {
    if (theirs == type) return ours;
  }
  fail(WW_ERROR_UNSUPPORTED, name, " is ", type,
       ", but it must be CUDA_R_ with 32F, 16F, 16BF, 8F_E4M3, 8F_E5M2, 8I or 32I");
}

// cuBLAS also takes the cudaDataType values that it took before it had compute types.
int modern_compute_type(int given) {
  return given == r_32f   ? compute_32f
         : given == r_16f ? compute_16f
         : given == r_32i ? compute_32i
                          : given;
}

bool allows_tf32() {
  const char* setting = std::getenv("NVIDIA_TF32_OVERRIDE");
  return setting == nullptr || std::string_view(setting) != "0";
}

// Each is at least as precise as what was asked for.
ww_type arithmetic(int compute_type, std::int32_t operand_type) {
  const bool f32 = operand_type == WW_TYPE_F32;
  switch (compute_type) {
    case compute_16f:
    case compute_16f_pedantic:
    case compute_32f:
    case compute_32f_pedantic:
      return operand_type == WW_TYPE_I8 ? WW_TYPE_I32 : WW_TYPE_F32;
    case compute_32i:
    case compute_32i_pedantic:
      return WW_TYPE_I32;
    case compute_32f_fast_16f:
    case compute_32f_fast_16bf:
    case compute_32f_fast_tf32:
      return f32 && allows_tf32() ? WW_TYPE_TF32 : WW_TYPE_F32;
    case compute_32f_emulated_16bfx9:
      return f32 ? WW_TYPE_F32_SPLIT : WW_TYPE_F32;
    default:
      fail(WW_ERROR_UNSUPPORTED, "compute_type is ", compute_type,
           ", but it must be one of CUBLAS_COMPUTE_16F, _32F and _32I, or their variations");
  }
}

float from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  float size = std::ldexp(static_cast<float>(exponent > 0 ? 1024 + fraction : fraction),
                          std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

// alpha and beta have the type of the arithmetic.
void read_scalar(const char* name, const void* given, int compute_type, bool on_device,
                 float& value, const float*& pointer) {
  required(static_cast<const char*>(given), name);
  const bool half = compute_type == compute_16f || compute_type == compute_16f_pedantic;
  const bool integer = compute_type == compute_32i || compute_type == compute_32i_pedantic;
  if (on_device && (half || integer)) {
    fail(WW_ERROR_UNSUPPORTED, name, " is on the device, where it must be a float; ",
         "use CUBLAS_COMPUTE_32F, or the host pointer mode");
  }
  if (on_device) {
    pointer = static_cast<const float*>(given);
  } else if (half) {
    value = from_half(*static_cast<const std::uint16_t*>(given));
  } else if (integer) {
    const std::int32_t whole = *static_cast<const std::int32_t*>(given);
    value = static_cast<float>(whole);
    if (static_cast<std::int64_t>(value) != whole) {
      fail(WW_ERROR_UNSUPPORTED, name, " is ", whole, ", but a float must hold it exactly");
    }
  } else {
    value = *static_cast<const float*>(given);
  }
}

constexpr GemmTerms swapped_terms{.m = "n",
                                  .n = "m",
                                  .lda = "ldb",
                                  .ldb = "lda",
                                  .ldd = "ldc",
                                  .stride_a = "stride_b",
                                  .stride_b = "stride_a",
                                  .stride_d = "stride_c",
                                  .row = "column",
                                  .against_sharing = "set stride_c",
                                  .zero_is_packed = false};

bool transposed(const char* name, int operation) {
  if (operation < 0 || operation > 2) {
    fail(WW_ERROR_INVALID_ARGUMENT, name, " is ", operation,
         ", but it must be CUBLAS_OP_N, _T or _C");
  }
  return operation != 0;
}

void check_pointer(const char* name, const void* pointer, std::int32_t type) {
  required(static_cast<const char*>(pointer), name);
  if (reinterpret_cast<std::uintptr_t>(pointer) % element_bytes(type) != 0) {
    fail(WW_ERROR_INVALID_ARGUMENT, name, " is not a multiple of the ", element_bytes(type),
         " bytes of an element");
  }
}

// The matrices of one operand, of which the first may lie highest.
struct Batch {
  const void* first;
  std::int64_t stride, type;

  void* item(std::int64_t index) const {
    if (first == nullptr) return nullptr;
    return reinterpret_cast<void*>(reinterpret_cast<std::intptr_t>(first) +
                                   index * stride * element_bytes(type));
  }
};

// Kernels walk a batch upwards. One that runs downwards in every operand is walked from its end,
// and one whose operands run both ways takes a call for each product. `desc` has the strides'
// sizes.
void multiply(Handle& handle, ww_gemm_desc desc, ww_gemm_args args,
              const std::array<Batch, 3>& batches) {
  const auto point_at = [&](auto index_in) {
    args.a = batches[0].item(index_in(batches[0]));
    args.b = batches[1].item(index_in(batches[1]));
    args.c = args.d = batches[2].item(index_in(batches[2]));
  };
  const auto [least, most] = std::minmax({batches[0].stride, batches[1].stride, batches[2].stride});
  point_at([&](const Batch& batch) { return batch.stride < 0 ? desc.batch - 1 : 0; });
  const Problem whole = problem_of_call(desc, args);
  if (least >= 0 || most <= 0) return call(handle, whole, args, handle.cublas_stream);

  Binding binding = bind(Plan(whole), args);
  Binder(*whole.schema, tensor_shapes(whole), 0).check(binding);
  const std::int64_t count = std::exchange(desc.batch, 1);
  for (std::int64_t index = 0; index < count; ++index) {
    point_at([&](const Batch&) { return index; });
    call(handle, problem_of_call(desc, args), args, handle.cublas_stream);
  }
}

std::int64_t size_of_stride(std::int64_t stride) {
  return stride < -max_elements ? stride : std::abs(stride);
}

}  // namespace

ww_status ww_set_stream(ww_handle* handle, ww_stream stream) {
  return guarded([&] { required(handle, "handle").cublas_stream = stream; });
}

ww_status ww_set_pointer_mode(ww_handle* handle, int mode) {
  return guarded([&] {
    if (mode != 0 && mode != 1) {
      fail(WW_ERROR_INVALID_ARGUMENT, "mode is ", mode, ", but it must be 0 (host) or 1 (device)");
    }
    required(handle, "handle").cublas_scalars_on_device = mode == 1;
  });
}

ww_status ww_gemm_strided_batched_ex(ww_handle* handle, int transa, int transb, int64_t m,
                                     int64_t n, int64_t k, const void* alpha, const void* a,
                                     int a_type, int64_t lda, int64_t stride_a, const void* b,
                                     int b_type, int64_t ldb, int64_t stride_b, const void* beta,
                                     void* c, int c_type, int64_t ldc, int64_t stride_c,
                                     int64_t batch, int compute_type, int /*algorithm*/) {
  return guarded([&] {
    const bool on_device = required(handle, "handle").cublas_scalars_on_device;
    compute_type = modern_compute_type(compute_type);
    const ww_gemm_desc desc{
        .size = sizeof desc,
        .m = n,
        .n = m,
        .k = k,
        .batch = batch,
        .lda = ldb,
        .ldb = lda,
        .ldc = ldc,
        .ldd = ldc,
        .stride_a = size_of_stride(stride_b),
        .stride_b = size_of_stride(stride_a),
        .stride_c = size_of_stride(stride_c),
        .stride_d = size_of_stride(stride_c),
        .transpose_a = transposed("transb", transb),
        .transpose_b = transposed("transa", transa),
        .type_a = storage_type("b_type", b_type),
        .type_b = storage_type("a_type", a_type),
        .type_d = storage_type("c_type", c_type),
        .type_compute = arithmetic(compute_type, storage_type("a_type", a_type))};
    if (make_problem(desc, swapped_terms).empty()) return;

    ww_gemm_args args = ww_gemm_args_of(b, a, c);
    read_scalar("alpha", alpha, compute_type, on_device, args.alpha, args.alpha_pointer);
    read_scalar("beta", beta, compute_type, on_device, args.beta, args.beta_pointer);
    if (k > 0 && args.alpha != 0) {
      check_pointer("a", a, desc.type_b);
      check_pointer("b", b, desc.type_a);
    }
    check_pointer("c", c, desc.type_d);
    multiply(
        *handle, desc, args,
        {{{b, stride_b, desc.type_a}, {a, stride_a, desc.type_b}, {c, stride_c, desc.type_d}}});
  });
}

ww_status ww_gemm_ex(ww_handle* handle, int transa, int transb, int64_t m, int64_t n, int64_t k,
                     const void* alpha, const void* a, int a_type, int64_t lda, const void* b,
                     int b_type, int64_t ldb, const void* beta, void* c, int c_type, int64_t ldc,
                     int compute_type, int algorithm) {
  return ww_gemm_strided_batched_ex(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute_type,
                                    algorithm);
}

ww_status ww_sgemm(ww_handle* handle, int transa, int transb, int64_t m, int64_t n, int64_t k,
                   const float* alpha, const float* a, int64_t lda, const float* b, int64_t ldb,
                   const float* beta, float* c, int64_t ldc) {
  return ww_gemm_ex(handle, transa, transb, m, n, k, alpha, a, r_32f, lda, b, r_32f, ldb, beta, c,
                    r_32f, ldc, compute_32f, 0);
}
