// Softmax over a warp's 16 rows of scores, which arrive a block of keys at a time.
#pragma once

#include "common/fragment.cuh"
#include "common/reduce.cuh"

namespace attention {

inline constexpr float infinity = __builtin_huge_valf();
inline constexpr float log2_e = 1.4426950408889634F, ln_2 = 0.6931471805599453F;

__device__ inline float fast_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

class Softmax {
 public:
  // Turns each score s into the weight 2^(s * factor - offset), where a row's offset is its
  // greatest exponent so far. Returns what the earlier blocks' sums must be multiplied by.
  // `factor` is positive, and a hidden score is -Inf. All lanes call it together.
  template <int Keys>
  __device__ kit::RowPair<float> update(kit::Fragment<Keys>& scores, float factor) {
    const auto greater = [](float a, float b) { return fmaxf(a, b); };
    const kit::RowPair<float> greatest = reduce_rows(scores, greater);
    kit::RowPair<float> shrink, subtracted;
    for (int half = 0; half < 2; ++half) {
      const float offset = fmaxf(offset_[half], kit::quad_reduce(greatest[half], greater) * factor);
      subtracted[half] = offset == -infinity ? 0 : offset;
      shrink[half] = fast_exp2(offset_[half] - subtracted[half]);
      offset_[half] = offset;
    }
    // A fused multiply-add leaves the offset's own rounding error in the exponent. That is harmless
    // only while the offset is small, so for large ones each product is rounded as it was.
    if (__any_sync(~0U, fmaxf(fabsf(subtracted[0]), fabsf(subtracted[1])) > 4096)) [[unlikely]] {
      scores.for_each([&](float& score, int, int) { score = __fmul_rn(score, factor); });
      factor = 1;
    }
    scores.for_each([&](float& score, int half, int) {
      score = fast_exp2(fmaf(score, factor, -subtracted[half]));
    });
    const kit::RowPair<float> added = reduce_rows(scores, kit::Sum());
    for (int half = 0; half < 2; ++half) sum_[half] = fmaf(sum_[half], shrink[half], added[half]);
    return shrink;
  }

  struct Totals {
    kit::RowPair<float> inverse;  // Of the sum of the weights; 0 for a row that has none.
    kit::RowPair<float> log_sum;  // Natural, and -Inf for such a row.
  };

  // All lanes call it together.
  __device__ Totals finish() const {
    Totals totals;
    for (int half = 0; half < 2; ++half) {
      const float sum = kit::quad_reduce(sum_[half], kit::Sum());
      totals.inverse[half] = sum == 0 ? 0 : __fdividef(1, sum);
      totals.log_sum[half] = (offset_[half] + __log2f(sum)) * ln_2;
    }
    return totals;
  }

 private:
  // Of the lane's own values, in two chains for each row.
  template <int Keys, class Combine>
  __device__ static kit::RowPair<float> reduce_rows(const kit::Fragment<Keys>& values,
                                                    Combine combine) {
    float chains[4] = {values[0], values[1], values[2], values[3]};
#pragma unroll
    for (int i = 4; i < values.size; ++i) chains[i % 4] = combine(chains[i % 4], values[i]);
    return {{combine(chains[0], chains[1]), combine(chains[2], chains[3])}};
  }

  kit::RowPair<float> offset_{{-infinity, -infinity}};
  kit::RowPair<float> sum_{};  // The lane's share.
};

}  // namespace attention
