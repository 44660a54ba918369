// The mode lp, as shared/modes.cuh has the others. Its parts carry the power, so a kernel calls
// empty() and add_share() on the one that with_any_mode() gives it.
#pragma once

#include "pool/shared/modes.cuh"

namespace pool {

// It is long, and would be repeated for every lane and load.
__device__ __noinline__ inline float raised(float base, float exponent) {
  return powf(base, exponent);
}

// Terms are relative to the greatest magnitude so far, so that no power overflows or vanishes.
template <int N>
struct Lp {
  static constexpr bool has_summary = true;
  using Values = Packet<float, N>;
  using Summary = Values;

  __device__ static Lp of(const Values& values, uint32_t /*tap*/) {
    Lp part{};
    for (int i = 0; i < N; ++i) part.scale[i] = fabsf(values[i]), part.sum[i] = values[i] != 0;
    return part;
  }

  __device__ Lp empty(uint32_t /*tap*/) const { return {power}; }

  __device__ Lp then(const Lp& later) const {
    Lp both{power};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool grows = later.scale[i] > scale[i];
      const float high = grows ? later.scale[i] : scale[i], low = grows ? scale[i] : later.scale[i];
      const float shrink = low == high ? 1 : raised(low / high, power);
      both.scale[i] = high;
      both.sum[i] = grows ? fmaf(sum[i], shrink, later.sum[i]) : fmaf(later.sum[i], shrink, sum[i]);
    }
    return both;
  }

  __device__ Values pooled(float /*weight*/) const { return summary(); }

  __device__ Values summary() const {
    Values norm;
#pragma unroll
    for (int i = 0; i < N; ++i) norm[i] = scale[i] * raised(sum[i], 1 / power);
    return norm;
  }

  // A zero has no share, even of an infinite gradient.
  __device__ void add_share(Values& total, const Values& norm, const Values& gradient,
                            float /*weight*/, const Values& values, uint32_t /*tap*/) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (values[i] == 0) continue;
      const float sign = values[i] > 0 ? 1 : values[i] < 0 ? -1 : values[i];
      total[i] = fmaf(gradient[i], sign * raised(fabsf(values[i]) / norm[i], power - 1), total[i]);
    }
  }

  float power;
  Values scale, sum;
};

// Lp needs more registers than the other modes, so it has kernels of its own.
template <int N, class Body>
__device__ void with_any_mode(unsigned mode, float power, float power_divisor, Body body) {
  if constexpr (IS_LP) {
    body(Lp<N>{power / power_divisor});
  } else {
    with_mode<float, N>(mode, body);
  }
}

}  // namespace pool
