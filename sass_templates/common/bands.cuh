// Takes a tile's sums from the accumulators through shared memory, a band of rows at a time.
//
// What reads a band is a short loop whose threads go along the rows. So its code does not grow with
// the tile, and its global accesses are coalesced however the sums were spread over the threads.
#pragma once

#include "common/async_copy.cuh"
#include "common/packet.cuh"

namespace kit {

// Rows of a tile. Warps that shared its k each leave a layer, and reading adds those up in order.
template <class ValueType, int Rows, int Columns, int Layers, int Threads>
struct Band {
  using Value = ValueType;
  static constexpr int rows = Rows, columns = Columns, threads = Threads;
  // The padding puts the 4 rows that half a warp of mma.sync writes in different banks.
  static constexpr int pitch = Columns + 8;

  // Rows count from the tile's first.
  __device__ Value* at(int layer, int row, int column) const {
    return in_shared<Value>(address + 4 * ((layer * Rows + row - first_row) * pitch + column));
  }

  template <int Width>
  __device__ Packet<Value, Width> read(int row, int column) const {
    auto sums = load<Width>(at(0, row, column));
#pragma unroll
    for (int layer = 1; layer < Layers; ++layer) {
      const auto more = load<Width>(at(layer, row, column));
      for (int i = 0; i < Width; ++i) sums[i] += more[i];
    }
    return sums;
  }

  uint32_t address;
  int first_row;
};

namespace detail {

// The greatest divisor of `groups` that fits, or else 1.
__host__ __device__ constexpr int groups_in_band(int groups, int most) {
  int count = groups;
  while (count > 1 && (count > most || groups % count != 0)) --count;
  return count;
}

}  // namespace detail

// Calls visit(band) for each band of the tile, in the whole block. `Sums` is that of a main loop.
// The memory at `shared` must be free, and is free again afterwards. It holds Sums::spare_bytes,
// and at least a band of one group of rows.
template <class Sums, class Visit>
__device__ void for_each_band(const Sums& sums, uint32_t shared, Visit visit) {
  constexpr int group_bytes = 4 * Sums::layers * Sums::group_rows * (Sums::columns + 8);
  constexpr int groups = detail::groups_in_band(Sums::groups, Sums::spare_bytes / group_bytes);
  using Rows = Band<typename Sums::Value, groups * Sums::group_rows, Sums::columns, Sums::layers,
                    Sums::threads>;
#pragma unroll 1
  for (int number = 0; number < Sums::groups / groups; ++number) {
#pragma unroll
    for (int group = 0; group < Sums::groups; ++group) {
      if (group / groups != number) continue;
      sums.for_each_in_group(group, [&](int layer, int row, int column, const auto& values) {
        store(Rows{shared, 0}.at(layer, group % groups * Sums::group_rows + row, column), values);
      });
    }
    __syncthreads();
    visit(Rows{shared, number * Rows::rows});
    __syncthreads();
  }
}

// Copies a band, as far as the tile has `rows`, to its place in a dense tile in global memory.
template <class Band>
__device__ void save_band(const Band& band, typename Band::Value* tile, int rows) {
  constexpr int quads = Band::columns / 4;
  const int end = min(rows, band.first_row + Band::rows) * quads;
#pragma unroll 4
  for (int quad = band.first_row * quads + fresh_thread_index(); quad < end;
       quad += Band::threads) {
    store(tile + 4 * quad, band.template read<4>(quad / quads, quad % quads * 4));
  }
}

}  // namespace kit
