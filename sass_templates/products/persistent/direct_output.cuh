// The epilogue of a warp that holds 16 rows of the output, and stores them itself.
//
// The rows of the output and of the residual start and end on 16 bytes.
#pragma once

#include "products/persistent/output.cuh"

namespace persistent {

template <class Element, int Places>
class WarpRows {
 public:
  using Sums = kit::Fragment<Places>;

  // Only the first `rows` exist, and there may be none.
  __device__ WarpRows(const Output<Element>& output, int first_place, int first_row, int rows)
      : output_(output),
        epilogue_(output.epilogue),
        weights_(output.epilogue.weights),
        first_place_(first_place),
        first_row_(first_row),
        rows_(rows),
        first_column_(first_place >> weights_.is_gated),
        columns_(min(Places >> weights_.is_gated, weights_.columns - first_column_)) {}

  // Asks L2 for the first and the last element of each row.
  __device__ void prefetch_residual() const {
    const int row = kit::lane_index() / 2;
    if (epilogue_.residual == nullptr || row >= rows_ || columns_ <= 0) return;
    kit::prefetch(residual_row(row) + kit::lane_index() % 2 * (columns_ - 1));
  }

  __device__ __forceinline__ void finish(Sums& sums) const {
    if (epilogue_.bias != nullptr) add_bias(sums);
    activate<0>(sums);
    if (weights_.is_gated) {
      // Each even eight is the gate of the next, and their products close up.
#pragma unroll
      for (int i = 0; i < sums.size / 2; ++i)
        sums[i] = sums[i + i / 4 * 4] * sums[i + i / 4 * 4 + 4];
    } else {
      activate<1>(sums);
    }
    if (epilogue_.residual != nullptr) add_residual(sums);
    kit::Fragment<padded_places> padded{};
    for (int i = 0; i < sums.size; ++i) padded[i] = sums[i];
    kit::store_rows(output_.data + first_row_ * output_.row_stride + first_column_,
                    output_.row_stride, kit::as_operand<Element>(padded), rows_, columns_);
  }

 private:
  static constexpr int padded_places = (Places + 31) / 32 * 32;

  __device__ const Element* residual_row(int row) const {
    return epilogue_.residual + (first_row_ + row) * epilogue_.residual_stride + first_column_;
  }

  // A lane fetches one of each 32 places, and shuffles hand them round.
  __device__ __forceinline__ void add_bias(Sums& sums) const {
    kit::Packet<Element, padded_places / 32> own;
    for (int i = 0; i < own.size; ++i) {
      own[i] = epilogue_.bias[weights_.row_at(first_place_ + 32 * i + kit::lane_index())];
    }
    float terms[2];
    sums.for_each([&](float& sum, int half, int place) {
      const int lane = place % 32 + sums.first_column();
      if (half == 0) terms[place % 2] = __shfl_sync(~0U, kit::widen(own[place / 32]), lane);
      sum += terms[place % 2];
    });
  }

  // Only the even eights of places, or only the odd ones.
  template <int Parity>
  __device__ __forceinline__ void activate(Sums& sums) const {
    kit::with_activation(epilogue_.activation, [&](auto function) {
#pragma unroll
      for (int i = 0; i < sums.size; ++i) {
        if (i / 4 % 2 == Parity) sums[i] = function(sums[i]);
      }
    });
  }

  __device__ __forceinline__ void add_residual(Sums& sums) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Element* const terms = residual_row(kit::row_of(half)) + sums.first_column();
      const int columns = kit::row_of(half) < rows_ ? columns_ : 0;
#pragma unroll
      for (int column = 0; column < Places; column += 8) {
        const auto pair = kit::widen(kit::load<2>(terms + column, column < columns));
        for (int i = 0; i < 2; ++i) sums[column / 2 + 2 * half + i] += pair[i];
      }
    }
  }

  const Output<Element>& output_;
  const layer::Epilogue<Element>& epilogue_;
  const layer::WeightRows& weights_;
  const int first_place_, first_row_, rows_, first_column_, columns_;
};

}  // namespace persistent
