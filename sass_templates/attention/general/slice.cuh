// Work on one row at a time, for which a few neighbouring lanes each take 8 of its columns.
#pragma once

#include "common/mma.cuh"

namespace attention {

using Values = kit::Packet<float, 8>;

// The lanes of a row call the methods together. Other rows' lanes need not.
template <int Lanes>
struct Slice {
  __device__ static int index() { return threadIdx.x % Lanes; }
  __device__ static int column() { return 8 * index(); }
  __device__ static unsigned members() {
    return ~0U >> (32 - Lanes) << (threadIdx.x % 32 - index());
  }

  // Zeros past the row's end.
  template <class T>
  __device__ Values load(const T* row) const {
    if (column() >= head_dim) return {};
    return kit::widen(kit::load_anywhere(row + column(), is_aligned));
  }

  template <class T>
  __device__ void store(T* row, const Values& values) const {
    if (column() < head_dim)
      kit::store_anywhere(row + column(), kit::narrow<T>(values), is_aligned);
  }

  __device__ static float dot(const Values& a, const Values& b) {
    float sum = 0;
    for (int i = 0; i < a.size; ++i) sum = fmaf(a[i], b[i], sum);
    for (int distance = 1; distance < Lanes; distance *= 2) {
      sum += __shfl_xor_sync(members(), sum, distance);
    }
    return sum;
  }

  __device__ static bool is_finite(const Values& values) {
    float probe = 0;
    for (const float value : values.elements) probe = fmaf(value, 0, probe);
    return __all_sync(members(), probe == 0);
  }

  // Then no further term can change the row.
  __device__ bool is_all_nan(const Values& values) const {
    bool is_nan = true;
    for (const float value : values.elements) is_nan &= isnan(value);
    return __all_sync(members(), is_nan || column() >= head_dim);
  }

  int head_dim, is_aligned;
};

// Where the warps of a block leave their accumulators, to take them up again as slices.
template <int Warps, int Columns>
struct Staging {
  __device__ void put(int warp, const kit::Fragment<Columns>& sums) {
#pragma unroll
    for (int i = 0; i < sums.size; i += 2) {
      float* const row = rows[16 * warp + kit::row_of(sums.half(i))];
      kit::store(row + sums.first_column() + sums.offset(i),
                 kit::Packet<float, 2>{{sums[i], sums[i + 1]}});
    }
  }

  __device__ Values take(int row) const {
    return kit::load<8>(rows[row] + Slice<Columns / 8>::column());
  }

  alignas(16) float rows[16 * Warps][Columns + 8];  // The padding spreads a store over all banks.
};

}  // namespace attention
