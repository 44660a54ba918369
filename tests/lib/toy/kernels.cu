// The simplest kernels that exercise every part of a catalog. Speed is of no interest.
#include <cuda.h>

namespace {

__device__ float finish(float sum, float alpha, const float* alpha_pointer, float beta,
                        const float* beta_pointer, const float* c) {
  if (alpha_pointer != nullptr) alpha = *alpha_pointer;
  if (beta_pointer != nullptr) beta = *beta_pointer;
  return alpha * sum + (beta != 0 ? beta * *c : 0);
}

}  // namespace

// Blocks along x share the rows, y is the batch, and z the part of k.
extern "C" __global__ void toy_multiply(float* d, const float* a, const float* b, const float* c,
                                        const float* alpha_pointer, const float* beta_pointer,
                                        float alpha, float beta, int m, int n, int k, int a_row,
                                        int a_column, int b_row, int b_column, int ldc, int ldd,
                                        int stride_a, int stride_b, int stride_c, int stride_d) {
  a += blockIdx.y * stride_a;
  b += blockIdx.y * stride_b;
  c += blockIdx.y * stride_c;
  d += blockIdx.y * stride_d + blockIdx.z * m * n;
  for (int i = blockIdx.x; i < m; i += gridDim.x) {
    for (int j = threadIdx.x; j < n; j += blockDim.x) {
      float sum = 0;
#pragma unroll 1
      for (int p = blockIdx.z; p < k; p += gridDim.z) {
        sum += a[i * a_row + p * a_column] * b[p * b_row + j * b_column];
      }
      d[i * ldd + j] = finish(sum, alpha, alpha_pointer, beta, beta_pointer, c + i * ldc + j);
    }
  }
}

extern "C" __global__ void toy_reduce(float* d, const float* partials, const float* c,
                                      const float* alpha_pointer, const float* beta_pointer,
                                      float alpha, float beta, int n, int split, int ldc, int ldd) {
  const int i = blockIdx.x;
  for (int j = threadIdx.x; j < n; j += blockDim.x) {
    float sum = 0;
#pragma unroll 1
    for (int part = 0; part < split; ++part) sum += partials[(part * gridDim.x + i) * n + j];
    d[i * ldd + j] = finish(sum, alpha, alpha_pointer, beta, beta_pointer, c + i * ldc + j);
  }
}

// Computes nothing; tests look at how it is launched.
extern "C" __global__ void toy_mapped(const __grid_constant__ CUtensorMap, int, void*, void*) {}

// A block for each row: y = factor * x + shift, and its sum if that is wanted.
extern "C" __global__ void toy_scale(const float* x, float* y, float* sums, int columns, int x_row,
                                     int y_row, float factor, long long shift) {
  float sum = 0;
#pragma unroll 1
  for (int j = 0; j < columns; ++j) {
    sum += y[blockIdx.x * y_row + j] = factor * x[blockIdx.x * x_row + j] + static_cast<int>(shift);
  }
  if (sums != nullptr) sums[blockIdx.x] = sum;
}
