// The threads that share a set: those of a block with the same threadIdx.y. They are a power of two
// up to 32, or whole warps. The block has whole warps, and all its teams reduce together.
#pragma once

#include "common/reduce.cuh"

namespace norms {

struct alignas(8) Pair {
  __device__ Pair operator+(const Pair& other) const {
    return {first + other.first, second + other.second};
  }

  float first, second;
};

__device__ inline unsigned thread_index() { return threadIdx.y * blockDim.x + threadIdx.x; }
__device__ inline unsigned block_size() { return blockDim.y * blockDim.x; }

class Team {
 public:
  // Every member gets the same bits. T is float or Pair.
  template <class T, class Combine = kit::Sum>
  __device__ T reduce(T value, Combine combine = {}) {
    if (blockDim.x == 1) return value;
    for (unsigned distance = 1; distance < kit::warp_size; distance *= 2) {
      const T other = exchange(value, distance);
      if (distance < blockDim.x) value = combine(value, other);
    }
    if (blockDim.x <= kit::warp_size) return value;

    const unsigned warps = blockDim.x / kit::warp_size;
    T* const of_warps = reinterpret_cast<T*>(next_buffer()) + threadIdx.y * warps;
    if (threadIdx.x % kit::warp_size == 0) of_warps[threadIdx.x / kit::warp_size] = value;
    __syncthreads();
    value = of_warps[0];
#pragma unroll 1
    for (unsigned warp = 1; warp < warps; ++warp) value = combine(value, of_warps[warp]);
    return value;
  }

 private:
  __device__ static float exchange(float value, unsigned distance) {
    return __shfl_xor_sync(~0U, value, distance);
  }
  __device__ static Pair exchange(Pair value, unsigned distance) {
    return {exchange(value.first, distance), exchange(value.second, distance)};
  }

  // Two are used in turn, so a reduction needs only one barrier.
  __device__ Pair* next_buffer() {
    __shared__ Pair buffers[2][1024 / kit::warp_size];
    return buffers[turn_ ^= 1];
  }

  unsigned turn_ = 0;
};

// A team of one thread, whatever the block's shape.
struct Alone {
  template <class T, class Combine = kit::Sum>
  __device__ T reduce(T value, Combine = {}) const {
    return value;
  }
};

}  // namespace norms
