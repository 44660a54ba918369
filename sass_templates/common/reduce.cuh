// Reductions of one value a thread, such as a row's sum. Every thread gets the same bits, in every
// run. `combine` must be commutative.
#pragma once

namespace kit {

inline constexpr int warp_size = 32;

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Unlike fmaxf, this is NaN if either is.
struct Max {
  __device__ float operator()(float a, float b) const {
    float greater;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
    return greater;
  }
};

// All 32 lanes call it together.
template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

// All threads call it together, as often as they like. The block has any shape, and whole warps.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  __shared__ T of_warps[1024 / warp_size];
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  if (threads % warp_size != 0) __trap();
  value = warp_reduce(value, combine);
  if (thread % warp_size == 0) of_warps[thread / warp_size] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < threads / warp_size; ++warp) {
    value = combine(value, of_warps[warp]);
  }
  __syncthreads();  // The next call overwrites of_warps.
  return value;
}

template <class T>
__device__ T warp_sum(T value) {
  return warp_reduce(value, Sum());
}

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, Sum());
}

}  // namespace kit
