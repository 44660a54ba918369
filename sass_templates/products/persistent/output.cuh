// The way from the consumers' registers to the output.
//
// A consumer warp holds the transpose of the output: 16 of its columns, by all the tile's rows. It
// finishes them in registers, and transposes them into a ring of chunks in shared memory. The
// storing warp sends each chunk on, so no consumer waits for global memory. A short kernel has no
// next tile to hide that hand-over behind, so there the consumers store their shares directly.
#pragma once

#include "common/dependent.cuh"
#include "common/wgmma.cuh"
#include "products/persistent/tiles.cuh"

namespace persistent {

// Up to 64 rows of a tile. A gated tile fills only the first panel.
template <class Element, int Rows>
using Chunk = kit::SharedTile<Element, (Rows < 64 ? Rows : 64), tile_weights>;

// A consumer warp's share of a chunk.
template <class Element, int Rows>
__device__ void transpose_into(kit::SharedTile<Element, Rows, tile_weights>& chunk,
                               const kit::Operand<Element, Rows>& values, int warp, bool is_gated) {
  const int lane = kit::lane_index(), half = lane / 8 % 2;
  const int column = is_gated ? 64 * half + 8 * warp : 16 * warp + 8 * half;
  const uint32_t address = kit::shared_address(chunk.at(lane / 16 * 8 + lane % 8, column));
#pragma unroll
  for (int row = 0; row < Rows; row += 16) {
    const uint32_t* words = values.words + row / 4;
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     address + 128 * row),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  }
}

template <class Element>
struct Output {
  // The storing warp calls this for the first `rows` rows of a chunk, which start at the tile's row
  // `first`. TMA takes whole boxes, since the rows after a ragged end are another tile's. It may
  // still be reading the chunk on return.
  template <int Rows>
  __device__ void store(kit::SharedTile<Element, Rows, tile_weights>& chunk, const Tile& tile,
                        int first, int rows) const {
    const int lane = kit::fresh_thread_index() % 32;
    const layer::WeightRows& weights = epilogue.weights;
    const int first_row = tile.first_row + first,
              first_column = weights.column_at(tile.first_place());
    const int columns = min(weights.column_at(tile_weights), weights.columns - first_column);
    const int matrix = matrix_stride != 0 ? tile.group : 0;
    const int boxed_rows = is_aligned ? rows / row_unit * row_unit : 0;
    Element* const corner = data + matrix * matrix_stride + first_row * row_stride + first_column;
    if (is_aligned) {
      const int column = lane % 16 * 8;
#pragma unroll 1
      for (int row = boxed_rows + lane / 16; row < rows && column < columns; row += 2) {
        kit::store(corner + row * row_stride + column, kit::load(chunk.at(row, column)));
      }
    } else {
#pragma unroll 1
      for (int row = 0; row < rows; ++row) {
#pragma unroll
        for (int column = lane, i = 0; i < tile_weights / 32; ++i, column += 32) {
          if (column < columns) corner[row * row_stride + column] = *chunk.at(row, column);
        }
      }
    }
    __syncwarp();
    if (boxed_rows > 0 && kit::elect_one()) {
      kit::fence_for_async_readers();  // For the consumers' stores, which would delay them.
#pragma unroll 1
      for (int row = 0; row < boxed_rows; row += row_unit) {
        for (int panel = 0; panel < 2 && 64 * panel < columns; ++panel) {
          kit::store_box(map, {first_column + 64 * panel, first_row + row, matrix},
                         chunk.panels[panel][row]);
        }
      }
    }
    __syncwarp();
  }

  // A consumer warp stores what it has just transposed into a chunk, for which no other warp waits.
  template <int Rows>
  __device__ void store_share(kit::SharedTile<Element, Rows, tile_weights>& chunk, const Tile& tile,
                              int first, int warp) const {
    const layer::WeightRows& weights = epilogue.weights;
    const int lane = kit::lane_index(), place = 16 * warp + 8 * (lane % 2);
    const int column = place >> weights.is_gated;
    const int first_column = tile.first_place() >> weights.is_gated;
    const bool exists = column % 8 == 0 && first_column + column < weights.columns;
    Element* const top = data + (tile.first_row + first) * row_stride + first_column + column;
    __syncwarp();
#pragma unroll
    for (int row = lane / 2, i = 0; i < Rows / row_unit; ++i, row += row_unit) {
      const auto eight = kit::load(chunk.at(row, column / 8 * 8));
      if (exists && first + row < tile.rows) kit::store(top + row * row_stride, eight);
    }
    __syncwarp();
  }

  // The storing warp asks L2 for a tile's residual while the tile is being multiplied.
  __device__ void prefetch_residual(const Tile& tile) const {
    const int lane = kit::fresh_thread_index() % 32;
    const int column = epilogue.weights.column_at(tile.first_place() + lane % 2 * 64);
    if (epilogue.residual == nullptr || column >= epilogue.weights.columns) return;
#pragma unroll 1
    for (int row = lane / 2; row < tile.rows; row += 16) {
      kit::prefetch(epilogue.residual + (tile.first_row + row) * epilogue.residual_stride + column);
    }
  }

  const kit::TensorMap* map;  // Columns, rows and matrices, in boxes of 64 by row_unit.
  Element* data;
  int64_t row_stride, matrix_stride;  // The second is 0 if the groups share one matrix.
  int is_aligned;                     // Whether every row starts and ends on 16 bytes.
  int is_direct;                      // Whether the consumers store. The output is then aligned.
  layer::Epilogue<Element> epilogue;
};

}  // namespace persistent
