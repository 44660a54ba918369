// Tiles in shared memory, and TMA's copies into them. sm_90.
#pragma once

#include "common/barrier.cuh"

namespace kit {

// What a step's tensor_map() passes. A kernel uses it where it lies, among its parameters.
struct alignas(64) TensorMap {
  __device__ void prefetch() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory");
  }

  unsigned char bytes[128];
};

// A matrix as panels of 128 bytes by all its rows, side by side. In a panel, the eight 16-byte
// units of row r are permuted by XOR with r % 8, which is TMA's and wgmma's 128-byte swizzle.
template <class T, int Rows, int Columns>
struct alignas(1024) SharedTile {
  static_assert(Rows % 8 == 0);
  static constexpr int panel_columns = 128 / sizeof(T);
  static constexpr int panel_count = (Columns + panel_columns - 1) / panel_columns;

  __device__ T* at(int row, int column) {
    constexpr int unit = 16 / sizeof(T);
    return &panels[column / panel_columns][row][(column % panel_columns) ^ (row % 8 * unit)];
  }

  T panels[panel_count][Rows][panel_columns];
};

// Where a tile starts in a map of four dimensions. The columns start at 0.
struct Corner {
  int row, matrix, batch;
};

// One thread calls it. The map's box is one panel, with a swizzle of 128. What lies outside the
// tensor becomes zeros, and `full` gets all the tile's bytes.
template <class T, int Rows, int Columns>
__device__ void load_tile(SharedTile<T, Rows, Columns>& tile, const TensorMap* map, Corner corner,
                          Barrier& full) {
#pragma unroll
  for (int panel = 0; panel < tile.panel_count; ++panel) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(tile.panels[panel])),
        "l"(map), "r"(panel * tile.panel_columns), "r"(corner.row), "r"(corner.matrix),
        "r"(corner.batch), "r"(full.address())
        : "memory");
  }
}

// Asks L2 for what load_tile() will read.
template <class Tile>
__device__ void prefetch_tile(const TensorMap* map, Corner corner) {
#pragma unroll
  for (int panel = 0; panel < Tile::panel_count; ++panel) {
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(map),
                 "r"(panel * Tile::panel_columns), "r"(corner.row), "r"(corner.matrix),
                 "r"(corner.batch));
  }
}

}  // namespace kit
