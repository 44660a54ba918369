// What the kernel for dq leaves in the workspace for each query, as [entry][head][row].
#pragma once

#include "attention/shared/softmax.cuh"

namespace attention {

struct alignas(8) Statistics {
  // Of a query that sees no key. Every probability comes out as 0.
  __device__ static Statistics idle() { return {infinity, 0}; }
  __device__ bool is_idle() const { return log_sum == infinity; }

  // A large score may differ from the forward pass's by more than 1, so this stops at 1.
  __device__ float probability(float score) const {
    float exponent;
    asm("min.NaN.f32 %0, %1, 0f00000000;" : "=f"(exponent) : "f"(score - log_sum));
    return fast_exp2(exponent * log2_e);
  }

  float log_sum;
  float row_sum;  // Of o_gradient * o.
};

}  // namespace attention
