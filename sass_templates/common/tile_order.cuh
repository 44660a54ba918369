// Which block computes which steps of which tile. tile_order.py gives the arguments.
#pragma once

#include "common/divisor.cuh"
#include "common/packet.cuh"

namespace kit {

// Tiles go matrix by matrix, and in stripes of rows that are walked column by column. So the blocks
// that run together cover a near square, and share their operands in L2.
struct TileOrder {
  struct Position {
    int64_t matrix;
    uint32_t row, column;  // In tiles.
  };

  __device__ Position operator[](uint64_t tile) const {
    uint32_t rest = in_matrix.take_from(tile);
    const uint32_t first_row = rest / (stripe * columns) * stripe;
    rest -= first_row * columns;
    const uint32_t height = min(stripe, rows - first_row);
    return {static_cast<int64_t>(tile), first_row + rest % height, rest / height};
  }

  Divisor<uint64_t> in_matrix;
  uint32_t rows, columns, stripe;
};

// The first `whole` tiles get a block each. The steps of the others are laid end to end, `pitch` to
// a tile, and each further block takes a `share` of them. If the share divides the pitch that is
// split-K, and otherwise stream-K. Such a block saves its sums in a workspace and waits for
// nothing. A second kernel adds them up in the order of k, so results repeat.
struct Partition {
  struct Piece {
    uint64_t tile;
    uint32_t first_step, steps;
    int slot;  // The number of its tile of sums in the workspace, or -1 for a whole tile.
  };

  // Calls visit(piece) for each of this block's pieces: at most two.
  template <class Visit>
  __device__ void for_each_piece(Visit visit) const {
    const uint64_t block = uint64_t{blockIdx.y} * gridDim.x + blockIdx.x;
    const bool is_whole = block < whole;
    const uint32_t taker = is_whole ? 0 : block - whole;
#pragma unroll 1
    for (uint32_t index = 0; index < 2; ++index) {
      Piece piece{block, 0, steps, -1};
      if (!is_whole) {
        const uint32_t start = taker * share, tile = start / pitch + index, origin = tile * pitch;
        const uint32_t first = max(start, origin), end = min(start + share, origin + steps);
        if (tile >= shared_tiles || first >= end) return;
        piece = {whole + tile, first - origin, end - first, static_cast<int>(taker + tile)};
      }
      visit(piece);
      if (is_whole) return;
    }
  }

  // The slots of the pieces of tile number whole + index.
  __device__ uint32_t first_slot(uint32_t index) const { return index * pitch / share + index; }
  __device__ uint32_t last_slot(uint32_t index) const {
    return (index * pitch + steps - 1) / share + index;
  }

  uint64_t whole;
  uint32_t shared_tiles, steps, pitch, share;
};

// `Rows` by `Columns` of a shared tile, as a band for finish_band(). Reading adds up the pieces.
template <class ValueType, int Rows, int Columns, int Threads>
struct PartialSums {
  using Value = ValueType;
  static constexpr int rows = Rows, columns = Columns, threads = Threads, first_row = 0;
  static constexpr int in_flight = 12;  // Loads of one thread.

  template <int Width>
  __device__ Packet<Value, Width> read(int row, int column) const {
    const Value* piece = first + row * tile_columns + column;
    Packet<Value, Width> sums{};
#pragma unroll 1
    for (int left = pieces; left > 0; left -= in_flight) {
      Packet<Value, Width> more[in_flight];
      for (int n = 0; n < in_flight; ++n, piece += tile_elements)
        more[n] = load<Width>(piece, n < left);
      for (int n = 0; n < in_flight; ++n) {
        for (int i = 0; i < Width; ++i) sums[i] += more[n][i];
      }
    }
    return sums;
  }

  const Value* first;  // These rows and columns in the tile's first slot.
  uint32_t pieces, tile_columns, tile_elements;
};

}  // namespace kit
