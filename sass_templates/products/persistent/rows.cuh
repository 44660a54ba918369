// The loads that operands share: a tile's rows of the input, and the weights of a forward pass.
#pragma once

#include <climits>

#include "common/async_copy.cuh"
#include "products/persistent/kernel.cuh"

namespace persistent {

// A box that both blocks of a pair need. They take turns at fetching one for both.
__device__ inline void load_shared_box(void* box, int number, const kit::TensorMap* map, int3 at,
                                       kit::Barrier& full, Cluster cluster) {
  if (cluster.pair == 1) {
    kit::load_box(box, map, at, full);
  } else if (number % 2 == kit::cluster_rank()) {
    kit::multicast_box(box, map, at, full, 0b11);
  }
}

// A warp copies one panel's width of 32 rows. Lane l has the source of row first + l. Rows end on
// 16 bytes: compute-sanitizer takes a shorter cp.async at a tensor's end for a read beyond it.
template <class T, int Rows>
__device__ void gather_rows(T (&panel)[Rows][128 / sizeof(T)], const layer::Gathered<T>& matrix,
                            int first, int sources, int first_column) {
  constexpr int unit = 16 / sizeof(T), count = Rows < 32 ? Rows : 32;
  const uint32_t lane = threadIdx.x % 32, row = lane / 8, stride = matrix.stride * sizeof(T);
  const int column = first_column + lane % 8 * unit;
  const uint32_t to = kit::shared_address(panel[first + row]) + (lane % 8 ^ row) * 16;
  const auto place = [&](int down) { return (to ^ down % 8 * 16) + down * 128; };
  const char* const from = kit::fresh(reinterpret_cast<const char*>(matrix.data + column));
  const auto start = [&](int source) {
    return from + uint64_t{static_cast<uint32_t>(source)} * stride;
  };
  const int least_source = column < matrix.columns ? 0 : INT_MAX;
  int own[count / 4];
#pragma unroll
  for (int i = 0; i < count / 4; ++i) own[i] = __shfl_sync(~0U, sources, 4 * i + row);
#pragma unroll
  for (int i = 0; i < count / 4; ++i) {
    kit::copy_or_zero<16>(place(4 * i), start(own[i]), own[i] >= least_source);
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
    const uint32_t boxes = box_rows.divide(tile.rows - 1).quotient + 1;
    return matrix.is_gathered() ? 0 : boxes * box_rows.value;
  }

  template <int Depth>
  __device__ void load(Rows<Depth>& rows, const Tile& tile, int loaded, int term,
                       kit::Barrier& full, Cluster cluster) const {
#pragma unroll 1
    for (int row = 0, box = 0; row < loaded; row += box_rows.value, ++box) {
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
        gather_rows(rows.panels[panel], matrix, first, sources.of_run[run],
                    term + panel * rows.panel_columns);
      }
    }
  }

  const kit::TensorMap* map;  // Terms, rows and 1. It is not used if the rows are gathered.
  kit::Divisor<uint32_t> box_rows;
  layer::Gathered<T> matrix;
};

// Weights with the sum along their rows. The map puts those in the order of WeightRows.
struct WeightMap {
  __device__ void load(void* stage, const Tile& tile, int term, kit::Barrier& full) const {
    const int place = tile.column_tile;
    kit::load_box(stage, map, {term, place * row_step, 0, place * eights_step, tile.group}, full);
  }

  const kit::TensorMap* map;  // Terms, rows, gate or not, eights of columns, and groups.
  int row_step, eights_step;  // From one column tile to the next.
};

}  // namespace persistent
