// Programs that exercise the arithmetic units, with what nvcc inlines for division and <cmath>.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

namespace {
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
}  // namespace

extern "C" __global__ void axpy(float* y, const float* x, float a, int n) {
  for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void divide_integers(int* quotient, int* remainder, const int* a,
                                           const int* b) {
  const int i = thread_index();
  quotient[i] = a[i] / b[i];
  remainder[i] = a[i] % b[i];
}

extern "C" __global__ void divide_long_integers(uint64_t* out, const uint64_t* a,
                                                const uint64_t* b) {
  const int i = thread_index();
  out[i] = a[i] / b[i] + __umul64hi(a[i], b[i]);
}

extern "C" __global__ void divide_floats(float* quotient, float* root, const float* a,
                                         const float* b) {
  const int i = thread_index();
  quotient[i] = a[i] / b[i];
  root[i] = sqrtf(fabsf(a[i]));
}

extern "C" __global__ void transcendental(float* out, const float* x) {
  const int i = thread_index();
  out[i] = expf(x[i]) + logf(fabsf(x[i]) + 1) + tanhf(x[i]) + erff(x[i]) + sinf(x[i]);
}

extern "C" __global__ void double_precision(double* out, const double* a, const float* b) {
  const int i = thread_index();
  out[i] = fmax(a[i] / b[i], sqrt(fabs(a[i]))) + floor(a[i]) + i;
}

extern "C" __global__ void count_bits(uint32_t* out, const uint32_t* x) {
  const int i = thread_index();
  out[4 * i] = __popc(x[i]);
  out[4 * i + 1] = __clz(x[i]);
  out[4 * i + 2] = __brev(x[i]);
  out[4 * i + 3] = __funnelshift_l(x[i], x[i], i) ^ __byte_perm(x[i], 0, 0x0123);
}

extern "C" __global__ void half_precision(__half2* out, const __half2* a, const __half2* b) {
  const int i = thread_index();
  out[i] = __hmax2(__hfma2(a[i], b[i], a[i]), __hadd2(a[i], b[i]));
}

extern "C" __global__ void narrow_types(float* out, const float* x) {
  const int i = thread_index();
  out[4 * i] = __half2float(__float2half(x[i]));
  out[4 * i + 1] = __bfloat162float(__float2bfloat16(x[i]));
  out[4 * i + 2] = static_cast<float>(__nv_fp8_e4m3(x[i]));
  out[4 * i + 3] = static_cast<float>(__float2int_rn(x[i]));
}

extern "C" __global__ void dot_bytes(int* out, const int* a, const int8_t* b) {
  const int i = thread_index();
  out[i] = __dp4a(a[i], a[i], abs(b[i]));
}

extern "C" __global__ void packed_integers(int* out, const int* a, const int* b) {
  const int i = thread_index();
  out[4 * i] = __dp2a_lo(a[i], b[i], 1) + __dp2a_hi(a[i] + 0U, b[i] + 0U, 2U);
  out[4 * i + 1] = __sad(a[i], b[i], 3);
  out[4 * i + 2] = __vabsdiffu4(a[i], b[i]);
  out[4 * i + 3] = __vsads4(a[i], b[i]);
}

extern "C" __global__ void compare_halves(__half2* out, const __half2* a, const __half2* b) {
  const int i = thread_index();
  out[3 * i] = __hgt2(a[i], b[i]);
  reinterpret_cast<unsigned*>(out)[3 * i + 1] = __hle2_mask(a[i], b[i]);
  out[3 * i + 2] = __hmax2(__hmax2(a[i], b[i]), b[i ^ 1]);
}
