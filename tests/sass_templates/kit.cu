// Kernels that expose the kit to test_kit.py.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"
#include "common/reduce.cuh"

// A case is a dividend, a divisor and its inverse, and becomes a quotient and a remainder.
template <class Index>
__device__ void divide(uint64_t* cases) {
  uint64_t* own = cases + 3 * blockIdx.x;
  const auto [quotient, remainder] =
      kit::Divisor<Index>{uint32_t(own[1]), Index(own[2])}.divide(Index(own[0]));
  own[0] = quotient;
  own[1] = remainder;
}

extern "C" __global__ void divide_32(uint64_t* cases) { divide<uint32_t>(cases); }
extern "C" __global__ void divide_64(uint64_t* cases) { divide<uint64_t>(cases); }

// Each thread writes its warp's sum, and its block's sum and maximum.
extern "C" __global__ void reduce(const float* values, float* results) {
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  results[3 * thread + 1] = kit::block_sum(values[thread]);
  results[3 * thread + 2] = kit::block_reduce(values[thread], kit::Max());
  results[3 * thread] = kit::warp_sum(values[thread]);
}

// Threads from `count` on read nothing.
extern "C" __global__ void third(const kit::f16* from, kit::f16* to, unsigned count) {
  const unsigned offset = threadIdx.x * kit::Packet<kit::f16>::size;
  auto values = kit::widen(kit::load(from + offset, threadIdx.x < count));
  for (float& value : values.elements) value *= 1.0F / 3;
  kit::store(to + offset, kit::narrow<kit::f16>(values));
}

// Counts down in memory, and claims to have `claimed` trips left, or the true number if that is 0.
extern "C" __global__ void count_down(volatile int* left, int claimed) {
  const kit::NextKernel next = kit::wait_for_previous_kernel();
  for (int trips = *left; trips > 0; trips = *left) {
    next.start_if_brief(claimed != 0 ? claimed : trips);
    *left = trips - 1;
  }
}
