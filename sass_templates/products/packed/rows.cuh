// Finds the rows of x that a block takes, among those of the experts.
#pragma once

#include "products/layer/view.cuh"

namespace weight_only {

struct RowTile {
  int expert;  // It is -1 for rows past the last end.
  int first, count;
};

// Each expert's rows are cut into tiles of `size`. An index past them all gets a count of 0.
// All lanes call it together.
template <int size>
__device__ RowTile row_tile(const layer::Groups& groups, int index) {
  if (groups.ends == nullptr) [[likely]]
    return {0, index * size, min(size, groups.rows - index * size)};
#pragma unroll 1
  for (int base = 0, ended = 0; ended < groups.rows; base += 32) {
    const auto [begin, end] = groups.spans(base, ended);
    const int own = (end - begin + size - 1) / size;
    const int tiles = layer::scan_lanes(own, [](int a, int b) { return a + b; });
    if (const unsigned later = __ballot_sync(~0U, index < tiles)) {
      const int lane = __ffs(later) - 1;
      const int first = __shfl_sync(~0U, begin + (index - (tiles - own)) * size, lane);
      return {base + lane == groups.count ? -1 : base + lane, first,
              min(size, __shfl_sync(~0U, end, lane) - first)};
    }
    index -= __shfl_sync(~0U, tiles, 31);
    ended = __shfl_sync(~0U, end, 31);
  }
  return {};
}

}  // namespace weight_only
