// The formulas. A set is summed up in two numbers, and the summaries of its parts are merged by the
// same code that sums up elements.
#pragma once

#include "norm/shared/arrays.cuh"
#include "norm/shared/team.cuh"

namespace norms {

// Of a count, or of a sum that is at least 1.
__device__ inline float inverse(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// Of a norm: the mean, and the sum of the squares about it. Of a softmax: the greatest value, and
// the sum of the exponentials relative to it.
struct Summary {
  __device__ Pair rounded() const { return {center + residue, spread}; }

  float center, spread;
  float residue = 0;  // What the mean has beyond `center`.
};

// From the sums of the distances to a center near the mean, and of their squares. `share` is one
// over their count.
__device__ inline Summary corrected(float center, Pair sums, float share) {
  const float residue = sums.first * share;
  return {center, kit::Max()(sums.second - residue * sums.first, 0), residue};
}

// `each(visit)` passes this thread's values, or a summary and a count for each of its parts. The
// second pass is about the mean of the first, and corrects it, so a large mean costs no accuracy.
template <class Members, class Each>
__device__ Summary moments(Members& team, float count, bool is_centered, Each each) {
  float center = 0;
  if (is_centered) {
    each([&](float value, float = 0, float weight = 1) { center += weight * value; });
    center = team.reduce(center) * inverse(count);
  }
  Pair sums{};
  each([&](float value, float spread = -0.0F, float weight = 1) {
    const float distance = value - center;
    sums = {sums.first + weight * distance,
            fmaf(weight * distance, distance, sums.second + spread)};
  });
  sums = team.reduce(sums);
  if (!is_centered) return {0, sums.second};
  return corrected(center, sums, inverse(count));
}

template <class Members, class Each>
__device__ Summary exponentials(Members& team, Each each) {
  float greatest = -INFINITY, sum = 0;
  each([&](float value, float = 0, float = 0) { greatest = kit::Max()(greatest, value); });
  greatest = team.reduce(greatest, kit::Max());
  const float base = greatest == -INFINITY ? 0 : greatest;  // A masked part adds nothing.
  each([&](float value, float spread = 1, float = 0) {
    float power;  // Subnormal terms vanish beside the greatest, which is 1.
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"((value - base) * 1.442695041F));
    sum += spread * power;
  });
  return {greatest, team.reduce(sum)};
}

struct Standardize {
  __device__ Standardize(const Summary& summary, float count, float epsilon)
      : center(summary.center),
        rstd(rsqrtf(summary.spread * inverse(count) + epsilon)),
        shift(-summary.residue * rstd) {}
  __device__ float operator()(float x) const { return fmaf(x - center, rstd, shift); }

  float center, rstd, shift;
};

// Calls `use` with the function that takes x to y, so that many values share one branch.
template <class Use>
__device__ void with_softmax(const Summary& summary, bool is_log, Use use) {
  if (is_log) {
    use([&, shift = logf(summary.spread)](float x) { return (x - summary.center) - shift; });
  } else {
    use([&, scale = inverse(summary.spread)](float x) {
      return __expf(x - summary.center) * scale;
    });
  }
}

// A softmax's gradient needs the sum of these terms.
__device__ inline float softmax_term(float y, float dy, bool is_log) {
  return is_log ? dy : dy * y;
}
template <class Use>
__device__ void with_softmax_gradient(float sum, bool is_log, Use use) {
  if (is_log) {
    use([=](float y, float dy) { return dy - __expf(y) * sum; });
  } else {
    use([=](float y, float dy) { return y * (dy - sum); });
  }
}

// A norm's needs the sums of g and of g z, where g = gain dy, and z is x standardized.
struct NormGradient {
  __device__ NormGradient(Pair sums, float count, float rstd, bool is_centered)
      : rstd(rstd),
        mean(is_centered ? sums.first * inverse(count) : 0),
        offset(-mean * rstd),
        slope(-sums.second * inverse(count) * rstd) {}
  // g is rounded as it was for the sum, so that a row of one element gets exactly 0.
  __device__ float operator()(float g, float z) const {
    return fmaf(__fsub_rn(g, mean), rstd, z * slope);
  }

  float rstd, mean, offset, slope;
};

// Where the forward pass leaves its statistics. Each may be absent.
struct StatisticsOut {
  __device__ void set(unsigned set, float set_mean, float set_rstd) const {
    if (mean) mean.set(set, set_mean);
    if (rstd) rstd.set(set, set_rstd);
  }

  Array mean, rstd;
};

// A batch norm's running statistics. Each may be absent.
struct Running {
  // update() reads one and then the other, at the very end of a kernel.
  __device__ void prefetch(unsigned channel) const {
    mean.prefetch(channel), variance.prefetch(channel);
  }
  __device__ void update(unsigned channel, float batch_mean, float squares, float count) const {
    blend(mean, channel, batch_mean);
    blend(variance, channel, squares * inverse(count - 1));
  }
  __device__ void blend(const Array& array, unsigned channel, float latest) const {
    if (array) array.set(channel, (1 - momentum) * array[channel] + momentum * latest);
  }

  Array mean, variance;
  float momentum;
};

// Statistics that were saved, or are frozen. Without a mean it is 0.
struct StatisticsIn {
  struct Bits {
    uint32_t mean, scale;
  };

  __device__ Bits bits(unsigned set, bool is_wanted = true) const {
    return {mean.bits(set, is_wanted && mean), scale.bits(set, is_wanted && scale)};
  }
  __device__ void prefetch(unsigned set) const { mean.prefetch(set), scale.prefetch(set); }
  // The mean and rstd.
  __device__ Pair value_of(Bits bits) const {
    const float stored = scale.value_of(bits.scale);
    return {mean.value_of(bits.mean), is_variance ? rsqrtf(stored + epsilon) : stored};
  }
  __device__ Pair operator[](unsigned set) const { return value_of(bits(set)); }

  Array mean, scale;
  unsigned is_variance;
  float epsilon;
};

// Two numbers for each of many sets, or parts of sets, in the workspace.
struct Pairs {
  __device__ Pair operator[](int64_t index) const { return {first[index], second[index]}; }
  __device__ void set(int64_t index, Pair pair) const {
    first[index] = pair.first, second[index] = pair.second;
  }

  float *first, *second;
};

// A row that is too long for a block is cut into segments. One launch sums up each segment,
// finish.cu merges those parts into totals, and a third launch walks backwards, so that it begins
// with what L2 still holds, and writes the results.
struct Phase {
  __device__ bool is_first() const { return parts.first != nullptr; }
  __device__ bool is_last() const { return totals.first != nullptr; }
  __device__ unsigned in_order(unsigned index, unsigned count) const {
    return is_last() ? count - 1 - index : index;
  }
  __device__ void save(unsigned segment, unsigned row, Pair part) const {
    if (threadIdx.x == 0) parts.set(int64_t{segment} * rows + row, part);
  }
  __device__ Pair total(unsigned row) const {
    return is_last() && row < rows ? totals[row] : Pair{};
  }

  Pairs parts, totals;
  unsigned rows;
};

}  // namespace norms
