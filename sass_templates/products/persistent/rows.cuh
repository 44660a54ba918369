// The loads that operands share: a tile's rows of the input, and the weights of a forward pass.
#pragma once

#include "products/persistent/kernel.cuh"

namespace persistent {

// Copies `bytes` of the `Bytes` at `from`, and zeros for the rest.
template <int Bytes>
__device__ void copy_async(void* to, const void* from, int bytes) {
  const uint32_t address = kit::shared_address(to);
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(from),
                 "n"(Bytes), "r"(bytes)
                 : "memory");
  }
}

// A box that both blocks of a pair need. They take turns at fetching one for both.
__device__ inline void load_shared_box(void* box, int number, const kit::TensorMap* map, int3 at,
                                       kit::Barrier& full, Cluster cluster) {
  if (cluster.pair == 1) {
    kit::load_box(box, map, at, full);
  } else if (number % 2 == kit::cluster_rank()) {
    kit::multicast_box(box, map, at, full, 0b11);
  }
}

// A warp copies one panel's width of up to 32 rows. Lane l has the source of row first + l.
template <class T, int Rows>
__device__ void gather_rows(T (&panel)[Rows][128 / sizeof(T)], const layer::Gathered<T>& matrix,
                            int first, int count, int sources, int first_column) {
  constexpr int unit = 16 / sizeof(T);
  const int lane = kit::lane_index(), column = first_column + lane % 8 * unit;
  const int bytes = min(max(matrix.columns - column, 0), unit) * sizeof(T);
  const T* const from = matrix.data + (bytes > 0 ? column : 0);
#pragma unroll 4
  for (int down = 0; down < 32; down += 4) {
    const int row = down + lane / 8, source = __shfl_sync(~0U, sources, row);
    if (row >= count) continue;
    copy_async<16>(&panel[first + row][(lane % 8 ^ row % 8) * unit],
                   from + max(source, 0) * matrix.stride, source < 0 ? 0 : bytes);
  }
}

// A tile's rows of the input, with the sum along them. TMA may bring some of the next tile's rows
// too, which reach only sums that are never stored.
template <class T>
struct InputRows {
  template <int Depth>
  using Rows = kit::SharedTile<T, most_rows, Depth>;
  // Of each 64 rows, a copying warp has 32, and its lanes know one each.
  static constexpr int runs = (most_rows + 63) / 64;
  struct Sources {
    int of_run[runs];
  };

  // How many rows load() brings.
  __device__ int loaded_rows(const Tile& tile) const {
    return matrix.is_gathered() ? 0 : (tile.rows + box_rows - 1) / box_rows * box_rows;
  }

  template <int Depth>
  __device__ void load(Rows<Depth>& rows, const Tile& tile, int loaded, int term,
                       kit::Barrier& full, Cluster cluster) const {
#pragma unroll 1
    for (int row = 0, box = 0; row < loaded; row += box_rows, ++box) {
#pragma unroll
      for (int panel = 0; panel < rows.panel_count; ++panel) {
        load_shared_box(rows.panels[panel][row], box + panel, map,
                        {term + panel * rows.panel_columns, tile.first_row + row, 0}, full,
                        cluster);
      }
    }
  }

  __device__ static int row_of_run(int run, int warp) { return 64 * run + 32 * warp; }

  __device__ Sources sources(const Tile& tile, int warp) const {
    Sources sources;
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const int row = row_of_run(run, warp) + kit::lane_index();
      sources.of_run[run] = matrix.source_of(tile.first_row + row, row < tile.rows);
    }
    return sources;
  }

  template <int Depth>
  __device__ void gather(Rows<Depth>& rows, const Tile& tile, const Sources& sources, int term,
                         int warp) const {
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const int first = row_of_run(run, warp);
      if (first >= tile.rows) break;
#pragma unroll
      for (int panel = 0; panel < rows.panel_count; ++panel) {
        gather_rows(rows.panels[panel], matrix, first, tile.rows - first, sources.of_run[run],
                    term + panel * rows.panel_columns);
      }
    }
  }

  const kit::TensorMap* map;  // Terms, rows and 1. It is not used if the rows are gathered.
  int box_rows;
  layer::Gathered<T> matrix;
};

// Weights with the sum along their rows. The map puts those in the order of WeightRows.
struct WeightMap {
  __device__ void load(void* stage, const Tile& tile, int term, kit::Barrier& full) const {
    const int place = tile.column_tile;
    kit::load_box(stage, map, {term, place * row_step, 0, place * eights_step, tile.group}, full);
  }

  // Of the tiles that need these weights, only the first asks for them.
  __device__ void prefetch(const Tile& tile, int end_term, int depth) const {
    const int place = tile.column_tile;
#pragma unroll 1
    for (int term = tile.first_term; term < end_term && tile.first_row == 0; term += depth) {
      kit::prefetch_box(map, {term, place * row_step, 0, place * eights_step, tile.group});
    }
  }

  const kit::TensorMap* map;  // Terms, rows, gate or not, eights of columns, and groups.
  int row_step, eights_step;  // From one column tile to the next.
};

}  // namespace persistent
