// From products of queries and keys to scores, for the kernels that take every option.
#pragma once

#include "attention/shared/problem.cuh"
#include "attention/shared/softmax.cuh"

namespace attention {

struct Pair {
  int head, query, key;
};

struct Scoring {
  // Before the mask. The product is rounded, so that every kernel gets the same score.
  __device__ float score(float product) const {
    return has_softcap ? __fmul_rn(softcap, saturation(product))
                       : __fmul_rn(scale.value(), product);
  }

  template <int Columns>
  __device__ void score(kit::Fragment<Columns>& products) const {
    if (has_softcap) products.for_each([&](float& value, int, int) { value = saturation(value); });
    const float factor = has_softcap ? softcap : scale.value();
    products.for_each([&](float& value, int, int) { value = __fmul_rn(factor, value); });
  }

  // The derivative of the soft cap.
  __device__ float cap_slope(float product) const {
    const float tanh = has_softcap ? saturation(product) : 0;
    return 1 - tanh * tanh;
  }

  __device__ float saturation(float product) const {
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(product * __fdividef(scale.value(), softcap)));
    return tanh;
  }

  __device__ float bias(int sequence, Pair pair) const {
    return mask.data ? mask.at(sequence, pair.head, pair.query, pair.key) : 0;
  }

  // Adds the mask, if there is one, to the first `columns` columns, which run along keys or along
  // queries. `starts` are the pairs in column 0 of the lane's two rows, and lie inside the mask.
  template <bool AlongKeys, int Columns>
  __device__ void add_mask(kit::Fragment<Columns>& scores, int sequence, const Pair (&starts)[2],
                           int columns) const {
    if (!mask.data) return;
    const int64_t step = AlongKeys ? 1 : mask.row_stride;
    const unsigned last = AlongKeys && mask.column_stride == 0 ? 0 : max(columns - 1, 0);
    // With the type settled beforehand no branch parts the loads, so all are in flight together.
    const auto add = [&](int type, int bytes) {
      const char* lines[2];
      for (int half = 0; half < 2; ++half) {
        const auto [head, query, key] = starts[half];
        const int64_t index = sequence * mask.batch_stride + head * mask.head_stride +
                              query * mask.row_stride + key * mask.column_stride;
        lines[half] = static_cast<const char*>(mask.data) + index * bytes;
        asm volatile("" : "+l"(lines[half]));  // Or the compiler keeps the addresses of all types.
      }
      scores.for_each([&](float& score, int half, int offset) {
        const char* const element =
            lines[half] + min(unsigned(scores.first_column() + offset), last) * step * bytes;
        const float added = Mask{element, type}.at(0, 0, 0, 0);
        score = added == -infinity ? added : score + added;
      });
    };
    if (mask.type == Mask::f32) return add(Mask::f32, 4);
    if (mask.type == Mask::f16) return add(Mask::f16, 2);
    if (mask.type == Mask::bf16) return add(Mask::bf16, 2);
    add(0, 1);
  }

  Scale scale;
  int has_softcap;
  float softcap;
  Mask mask;
};

// Hides, in each of a lane's two rows, the columns outside its range. They count from `first`.
template <int Columns>
__device__ void hide_outside(kit::Fragment<Columns>& scores, int first, Range upper, Range lower) {
  const int own = first + scores.first_column();
  scores.for_each([&](float& score, int half, int offset) {
    const Range range = half == 0 ? upper : lower;
    if (unsigned(own - range.begin + offset) >= unsigned(range.size())) score = -infinity;
  });
}

}  // namespace attention
