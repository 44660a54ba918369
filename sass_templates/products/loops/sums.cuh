// ptxas serialises a loop's wgmmas unless it can follow their sums. These functions let it.
#pragma once

#include "common/wgmma.cuh"

namespace loops {

// Plain zeros would be constants, which ptxas does not take for an accumulator's registers.
template <int Width>
__device__ void clear(kit::Fragment<Width>& sums) {
  sums.for_each([](float& sum, int, int) { asm volatile("mov.f32 %0, 0.0;" : "=f"(sum)); });
}

// A kernel with a loop for each width takes their sums through this copy, which ptxas removes.
// Without it, the loops would share variables.
template <int Width>
__device__ kit::Fragment<Width> detached(const kit::Fragment<Width>& sums) {
  kit::Fragment<Width> copy;
#pragma unroll
  for (int i = 0; i < sums.size; ++i)
    asm volatile("mov.f32 %0, %1;" : "=f"(copy[i]) : "f"(sums[i]));
  return copy;
}

}  // namespace loops
