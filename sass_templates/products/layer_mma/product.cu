// `linear` and `experts` on mma.sync, for any alignment. A block computes one tile.
//
// As on Hopper, the product is the transpose of the output: the first factor has the tile's
// columns, and the second its rows. The orders of tiles and the epilogue are the same too.
#include "products/layer_mma/loader.cuh"
#include "products/persistent/tiles.cuh"

namespace {

using Element = ELEMENT;
using Stored = STORED;  // The factors' type in memory.
using Tiling = TILING;
using Sums = mma::Sums<Tiling>;
using persistent::Tile;

enum class Pass { forward, input_gradient, weight_gradient };
constexpr Pass pass = Pass::PASS;
constexpr bool is_scaled = sizeof(Stored) == 1;
constexpr int places = Tiling::rows, tile_rows = Tiling::columns, scale_block = 128;

struct Arguments {
  layer::Gathered<Stored> first, second;  // w and x; w and dy; or x and dy.
  int64_t first_group_stride;
  int is_aligned;  // Whether the rows of both start and end on 16 bytes.
  layer::Scales scales;
  persistent::ORDER order;
  Element* output;
  int64_t row_stride, matrix_stride;
  layer::Epilogue<Element> epilogue;
};

template <int Rows, bool IsKMajor, bool IsAligned, class LineOf>
__device__ auto loader(const layer::Gathered<Stored>& matrix, int64_t offset, int first,
                       int first_term, LineOf line_of) {
  using Stage = mma::Stage<Tiling::Element, Rows, Tiling::depth, IsKMajor>;
  return layer::Loader<Stage, Tiling::threads, IsAligned, Stored, LineOf>(
      {matrix.data + offset, matrix.stride, matrix.columns, line_of}, first, first_term);
}

template <bool IsAligned>
__device__ void multiply(Sums& sums, const Arguments& a, const Tile& tile, int first_term,
                         int terms) {
  constexpr bool sums_rows = pass == Pass::weight_gradient;
  const auto of_first = [&](int index) {
    if (pass == Pass::forward) return a.epilogue.weights.row_at(index);
    return a.first.source_of(index, index < tile.end_term());
  };
  const auto of_second = [&](int index) {
    return a.second.source_of(index,
                              index < (sums_rows ? tile.end_term() : tile.first_row + tile.rows));
  };
  mma::multiply(
      sums, kit::dynamic_shared_address(),
      loader<places, pass == Pass::forward, IsAligned>(a.first, tile.group * a.first_group_stride,
                                                       tile.column_tile * places, first_term,
                                                       of_first),
      loader<tile_rows, !sums_rows, IsAligned>(a.second, 0, tile.first_row, first_term, of_second),
      (terms + Tiling::depth - 1) / Tiling::depth);
}

__device__ void multiply(Sums& sums, const Arguments& a, const Tile& tile, int first_term,
                         int terms) {
  a.is_aligned ? multiply<true>(sums, a, tile, first_term, terms)
               : multiply<false>(sums, a, tile, first_term, terms);
}

// Calls visit(i, j, place, row) for each of a warp's squares of 16 places and 16 of the tile's
// rows. Its sums are parts[i][j] and parts[i][j + 1].
template <class Visit>
__device__ void for_each_square(const Tile& tile, Visit visit) {
  const Tiling::Position own;
#pragma unroll
  for (int i = 0; i < Tiling::runs_m; ++i) {
#pragma unroll
    for (int run = 0; run < Tiling::runs_n; ++run) {
      const int row = own.column + 16 * Tiling::warps_n * run;
      if (row >= tile.rows) break;
      visit(i, 2 * run, tile.column_tile * places + own.row + 16 * Tiling::warps_m * i, row);
    }
  }
}

using Square = kit::Fragment<16>;

__device__ void multiply_scaled(Sums& sums, const Arguments& a, const Tile& tile) {
  for (int block = 0; block * scale_block < tile.terms; ++block) {
    Sums of_block{};
    multiply(of_block, a, tile, block * scale_block,
             min(scale_block, tile.terms - block * scale_block));
    for_each_square(tile, [&](int i, int j, int place, int first_row) {
#pragma unroll
      for (int index = 0; index < Square::size; ++index) {
        const int weight_row = a.epilogue.weights.row_at(place + kit::row_of(Square::half(index)));
        const int row = first_row + Square::first_column() + Square::offset(index);
        const int source = a.second.source_of(tile.first_row + row, row < tile.rows);
        const float of_x = source < 0 ? 0 : a.scales.of_x[block * a.scales.x_stride + source];
        const float of_w = a.scales.of_weight_row(tile.group, weight_row)[block];
        sums.parts[i][j + index / 4][index % 4] +=
            of_block.parts[i][j + index / 4][index % 4] * of_w * of_x;
      }
    });
  }
}

__device__ void store(const Sums& sums, const Arguments& a, const Tile& tile) {
  const layer::WeightRows& weights = a.epilogue.weights;
  Element* const output = a.output + max(tile.group, 0) * a.matrix_stride;
  for_each_square(tile, [&](int i, int j, int place, int row) {
    Square square;
    for (int index = 0; index < square.size; ++index)
      square[index] = sums.parts[i][j + index / 4][index % 4];
    if (pass == Pass::forward) {
      a.epilogue.finish(square, a.epilogue.bias_of(tile.group, place), place, tile.first_row + row,
                        tile.rows - row);
    }
    const int column = weights.column_at(place + kit::row_of(0)),
              own_row = row + square.first_column();
    Element* const corner = output + (tile.first_row + own_row) * a.row_stride + column;
    square.for_each([&](float value, int half, int offset) {
      if (own_row + offset >= tile.rows || column + 8 * half >= weights.columns) return;
      if (half == 0 || !weights.is_gated)
        corner[offset * a.row_stride + 8 * half] = kit::narrow<Element>(value);
    });
  });
}

}  // namespace

__global__ __launch_bounds__(Tiling::threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  Tile tile{};
  a.order.for_each(persistent::Cluster::of_one_block(), [&](const Tile& only) { tile = only; });
  if (!tile.exists()) return;
  Sums sums{};
  if constexpr (is_scaled) {
    multiply_scaled(sums, a, tile);
  } else {
    multiply(sums, a, tile, tile.first_term, tile.terms);
  }
  store(sums, a, tile);
}
