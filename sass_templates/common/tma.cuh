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

namespace detail {

// What a lane names to ldmatrix or stmatrix, for 16 rows and 16 columns.
template <class T, int Rows, int Columns>
__device__ uint32_t matrix_address(SharedTile<T, Rows, Columns>& tile, int first_row, int column) {
  const uint32_t lane = lane_index(), place = lane % 16 * 128 + (lane / 16 ^ lane % 8) * 16;
  return (shared_address(tile.panels[column / 64][first_row]) + place) ^ column % 64 * 2;
}

}  // namespace detail

// A warp's 16 rows of a tile, from a multiple of 8 on, to or from registers. All lanes call these.
template <class T, int Rows, int Columns>
__device__ Operand<T, Columns> load_operand(SharedTile<T, Rows, Columns>& tile, int first_row) {
  Operand<T, Columns> operand;
#pragma unroll
  for (int column = 0; column < Columns; column += 16) {
    uint32_t* words = operand.words + column / 4;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(detail::matrix_address(tile, first_row, column))
                 : "memory");
  }
  return operand;
}

template <class T, int Rows, int Columns>
__device__ void store_operand(SharedTile<T, Rows, Columns>& tile, int first_row,
                              const Operand<T, Columns>& operand) {
#pragma unroll
  for (int column = 0; column < Columns; column += 16) {
    const uint32_t unit = detail::matrix_address(tile, first_row, column);
    const uint32_t* words = operand.words + column / 4;
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(unit),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  }
}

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

// One thread calls these for one box of a map of three or five dimensions. The coordinates run from
// the innermost, and `box` is a multiple of 1,024 bytes if the map has a swizzle.
__device__ inline void load_box(void* box, const TensorMap* map, int3 at, Barrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(box)),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(full.address())
      : "memory");
}

__device__ inline void load_box(void* box, const TensorMap* map, const int (&at)[5],
                                Barrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(shared_address(box)),
      "l"(map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "r"(full.address())
      : "memory");
}

__device__ inline void prefetch_box(const TensorMap* map, const int (&at)[5]) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(map),
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]));
}

// `ranks` has a bit for each block of the cluster that gets the box, and its bytes on its `full`.
__device__ inline void multicast_box(void* box, const TensorMap* map, int3 at, Barrier& full,
                                     uint16_t ranks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(box)),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(full.address()), "h"(ranks)
      : "memory");
}

// An H100 writes whole units of 16 bytes, even past the tensor's last column.
__device__ inline void store_box(const TensorMap* map, int3 at, const void* box) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(box))
      : "memory");
}

// Returns once the thread's store_box() calls have read their boxes.
__device__ inline void wait_until_boxes_are_read() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// One thread calls each of the following. They copy a whole object, whose size and both of whose
// addresses are multiples of 16 bytes.
template <class T>
__device__ void load_bulk(T& to, const T* from, Barrier& full) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(&to)),
      "l"(__cvta_generic_to_global(from)), "n"(sizeof(T)), "r"(full.address())
      : "memory");
}

template <class T>
__device__ void store_bulk(T* to, const T& from) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
      "cp.async.bulk.commit_group;" ::"l"(__cvta_generic_to_global(to)),
      "r"(shared_address(&from)), "n"(sizeof(T))
      : "memory");
}

// The object consists of floats, and L2 adds them to those in global memory.
template <class T>
__device__ void add_bulk(T* to, const T& from) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
      "cp.async.bulk.commit_group;" ::"l"(__cvta_generic_to_global(to)),
      "r"(shared_address(&from)), "n"(sizeof(T))
      : "memory");
}

// Waits until the thread's stores and additions are complete.
__device__ inline void wait_for_bulk_writes() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

}  // namespace kit
