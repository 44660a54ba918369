// Finishes y from sums as mma.sync leaves them: a strip of the weights, by 8 rows of x.
#pragma once

#include "products/layer/view.cuh"

namespace weight_only {

using Patch = kit::Packet<float, 4>;  // A lane's share of those sums.

template <class T>
struct Output {
  // Only the first `rows` of the 8 exist.
  __device__ void store(const Patch& patch, int expert, int strip, int first_row, int rows) const {
    auto sums = kit::bit_cast<kit::Fragment<8>>(patch);
    epilogue.finish(sums, epilogue.bias_of(expert, 16 * strip), 16 * strip, first_row, rows);
    const layer::WeightRows& weights = epilogue.weights;
    const int column = weights.column_at(16 * strip + kit::row_of(0));
    T* const corner = y + (first_row + sums.first_column()) * stride + column;
    sums.for_each([&](float sum, int half, int row) {
      const bool is_column =
          column + 8 * half < weights.columns && !(half == 1 && weights.is_gated);
      if (is_column && sums.first_column() + row < rows)
        corner[row * stride + 8 * half] = kit::narrow<T>(sum);
    });
  }

  T* y;
  int64_t stride;
  layer::Epilogue<T> epilogue;
};

// Adds `count` patches that lie `distance` apart, in their order.
__device__ inline Patch sum_of(const Patch* first, int count, int distance, Patch sum) {
#pragma unroll 4
  for (int i = 0; i < count; ++i, first += distance) {
    const Patch more = kit::load(first->elements);
    for (int j = 0; j < sum.size; ++j) sum[j] += more[j];
  }
  return sum;
}

}  // namespace weight_only
