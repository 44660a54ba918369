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
  struct Totals {
    kit::RowPair<float> inverse;   // What the weighted sums are multiplied by; 0 if there are none.
    kit::RowPair<float> log_sum;   // Natural. It is -Inf for a row with no key and no sink.
    kit::RowPair<float> greatest;  // Of the scores, unscaled.
    kit::RowPair<float> sum;       // Of the weights, without the sink.
  };

  // Turns each score s into the weight exp((s - g) * scale), where g is the row's greatest score so
  // far. Returns what the earlier blocks' sums must be multiplied by. `scale` is positive and the
  // same in every call, and a hidden score is -Inf. All lanes call it together.
  template <int Keys>
  __device__ kit::RowPair<float> update(kit::Fragment<Keys>& scores, float scale) {
    const auto greater = [](float a, float b) { return fmaxf(a, b); };
    const float factor = scale * log2_e;
    kit::RowPair<float> shrink, offset, origin = reduce_rows(scores, greater);
    for (int half = 0; half < 2; ++half) {
      const float greatest = fmaxf(greatest_[half], kit::quad_reduce(origin[half], greater));
      origin[half] = greatest == -infinity ? 0 : greatest;
      shrink[half] = fast_exp2((greatest_[half] - origin[half]) * factor);
      offset[half] = origin[half] * factor;
      greatest_[half] = greatest;
    }
    // One multiply-add for each score leaves the offset's rounding error in the exponent. That is
    // harmless only while the offset is small, so a large one is subtracted first.
    has_large_offset_ = __any_sync(~0U, fmaxf(fabsf(offset[0]), fabsf(offset[1])) > 1024);
    if (has_large_offset_) [[unlikely]] {
      scores.for_each([&](float& score, int half, int) { score -= origin[half]; });
      offset = {};
    }
    scores.for_each([&](float& score, int half, int) {
      score = fast_exp2(fmaf(score, factor, -offset[half]));
    });
    const kit::RowPair<float> added = reduce_rows(scores, kit::Sum());
    for (int half = 0; half < 2; ++half) sum_[half] = fmaf(sum_[half], shrink[half], added[half]);
    return shrink;
  }

  // The same without looking for a greater score, which saves about a third of the work. The
  // weights may then pass 1. If they could pass 256, this returns false and adds nothing to the
  // sums, and the caller goes on with update().
  template <class T, int Keys>
  __device__ bool update_if_similar(const kit::Fragment<Keys>& scores, float scale,
                                    kit::Operand<T, Keys>& weights) {
    const float factor = scale * log2_e;
    const kit::RowPair<float> offset{{greatest_[0] * factor, greatest_[1] * factor}};
    if (has_large_offset_) return false;
    kit::Fragment<Keys> powers = scores;
    powers.for_each([&](float& score, int half, int) {
      score = fast_exp2(fmaf(score, factor, -offset[half]));
    });
    weights = kit::as_operand<T>(powers);
    const kit::RowPair<float> added = reduce_rows(powers, kit::Sum());
    if (!__all_sync(~0U, added[0] + added[1] <= 256)) return false;
    for (int half = 0; half < 2; ++half) sum_[half] += added[half];
    return true;
  }

  // A sink is a scaled score that joins only the denominator. All lanes call it together.
  __device__ Totals finish(float scale, float sink = -infinity) const {
    Totals totals{.greatest = greatest_};
    for (int half = 0; half < 2; ++half) {
      totals.sum[half] = kit::quad_reduce(sum_[half], kit::Sum());
      const float own = __fmul_rn(greatest_[half], scale), top = fmaxf(own, sink);
      const float origin = top == -infinity ? 0 : top;
      const float share = fast_exp2((own - origin) * log2_e);
      const float total = fmaf(totals.sum[half], share, fast_exp2((sink - origin) * log2_e));
      totals.inverse[half] = total == 0 ? 0 : __fdividef(share, total);
      totals.log_sum[half] = fmaf(__log2f(total), ln_2, origin);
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

  kit::RowPair<float> greatest_{{-infinity, -infinity}};
  kit::RowPair<float> sum_{};  // The lane's share.
  bool has_large_offset_ = false;
};

}  // namespace attention
