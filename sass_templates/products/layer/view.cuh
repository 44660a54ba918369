// What every kernel of `linear` and `experts` is told about its problem. view.py makes these.
#pragma once

#include "common/activation.cuh"
#include "common/fragment.cuh"

namespace layer {

template <class Combine>
__device__ int scan_lanes(int value, Combine combine) {
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(~0U, value, distance);
    if (kit::lane_index() >= distance) value = combine(value, below);
  }
  return value;
}

// Rows in groups. A group ends at the greatest of the ends up to its own, kept within the rows.
struct Groups {
  struct Span {
    int begin, end;
  };

  // Lane l gets the rows of group first + l, given where the earlier groups ended. The group after
  // the last has the rows that remain.
  __device__ Span spans(int first, int ended) const {
    const int group = first + kit::lane_index();
    const int own = ends != nullptr && group < count ? min(ends[group], rows) : rows;
    const int end = scan_lanes(max(own, ended), [](int a, int b) { return max(a, b); });
    const int before = __shfl_up_sync(~0U, end, 1);
    return {kit::lane_index() == 0 ? ended : before, end};
  }

  const int* ends;  // Null for one group of all the rows.
  int count, rows;
};

// A matrix whose rows may be taken in the order of a list.
template <class T>
struct Gathered {
  __device__ bool is_gathered() const { return list != nullptr; }

  // The matrix's row for `row`, or -1 if that is to be zeros.
  __device__ int source_of(int row, bool is_wanted) const {
    if (!is_wanted) return -1;
    const int source = is_gathered() ? list[row] : row;
    return source < rows ? max(source, -1) : -1;
  }

  const T* data;
  const int* list;
  int64_t stride;
  int rows, columns;
};

// Which row of the weights a kernel keeps at each of its places. With a gate, each 16 places are 8
// rows of the gate and then the 8 rows that they multiply, so that one thread holds both sums.
struct WeightRows {
  __device__ int column_at(int place) const {
    return is_gated ? place / 16 * 8 + place % 8 : place;
  }

  // A place beyond the last column repeats that column's row.
  __device__ int row_at(int place) const {
    return min(column_at(place), columns - 1) * column_step + place / 8 % 2 * up_offset;
  }

  int columns;  // Of the output.
  int is_gated, column_step, up_offset;
};

// The scales of the format e4m3_block.
struct Scales {
  // A row of the weights has its blocks' scales side by side.
  __device__ const float* of_weight_row(int group, int row) const {
    return of_w + group * w_group_stride + (row >> w_shift) * w_stride;
  }

  const float *of_w, *of_x;
  int64_t w_group_stride, w_stride, x_stride;
  int w_shift;  // 2 to this many rows of the weights share a scale.
};

// It finishes the transpose of the output: a warp's 16 places, by any number of rows.
template <class Element>
struct Epilogue {
  // For the lane's two places among the 16 from `first_place` on. Group -1 has no bias.
  __device__ kit::RowPair<Element> bias_of(int group, int first_place) const {
    kit::RowPair<Element> values{};
    if (bias == nullptr || group < 0) return values;
    for (int half = 0; half < 2; ++half) {
      const int row = weights.row_at(first_place + kit::row_of(half));
      values[half] = bias[group * bias_stride + row];
    }
    return values;
  }

  // Only the first `rows` exist. With a gate, only the lane's first place is left with results.
  template <int Rows>
  __device__ void finish(kit::Fragment<Rows>& sums, kit::RowPair<Element> biases, int first_place,
                         int first_row, int rows) const {
    if (bias != nullptr) {
      sums.for_each([&](float& sum, int half, int) { sum += kit::widen(biases[half]); });
    }
    activate_half<0>(sums);
    if (weights.is_gated) {
#pragma unroll
      for (int i = 0; i < sums.size; ++i) {
        if (sums.half(i) == 0) sums[i] *= sums[i + 2];
      }
    } else {
      activate_half<1>(sums);
    }
    if (residual == nullptr) return;
    add_residual(sums, weights.column_at(first_place + kit::row_of(0)),
                 first_row + sums.first_column(), rows - sums.first_column());
  }

  template <int Half, int Rows>
  __device__ void activate_half(kit::Fragment<Rows>& sums) const {
    kit::with_activation(activation, [&](auto activate) {
      sums.for_each([&](float& sum, int half, int) {
        if (half == Half) sum = activate(sum);
      });
    });
  }

  template <int Rows>
  __device__ void add_residual(kit::Fragment<Rows>& sums, int column, int first_row,
                               int rows) const {
    const Element* const corner = residual + first_row * residual_stride + column;
    const int rows_of_half[] = {column < weights.columns ? rows : 0,
                                column + 8 < weights.columns && !weights.is_gated ? rows : 0};
#pragma unroll
    for (int i = 0; i < sums.size; ++i) {
      const int row = sums.offset(i), half = sums.half(i);
      const Element* const term = corner + row * residual_stride + 8 * half;
      sums[i] += kit::widen(row < rows_of_half[half] ? *term : Element{});
    }
  }

  WeightRows weights;
  const Element* bias;
  int64_t bias_stride;
  unsigned activation;
  const Element* residual;
  int64_t residual_stride;
};

}  // namespace layer
