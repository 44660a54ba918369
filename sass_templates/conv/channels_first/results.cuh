// Where a tile's sums belong: the warp that writes that into a table, and the stores that read it.
#pragma once

#include "conv/channels_first/jobs.cuh"
#include "conv/shared/epilogue.cuh"

namespace channels_first {

using Sums = kit::Fragment<tile_columns>;

// Of a consumer's sums, among those of its warpgroup.
__device__ inline int row_of(int warp, int block, int half) {
  return 64 * block + warp % 4 * 16 + kit::row_of(half);
}

struct Results {
  // Whether the epilogue is short enough to unroll, and waits for no addend.
  __device__ bool is_simple() const {
    return epilogue.read_beta() == 0 &&
           (epilogue.activation == 0 || epilogue.activation == ACTIVATION_RELU);
  }

  // One warp calls it.
  template <class Tile>
  __device__ __forceinline__ void describe(Table& table, const Tile& tile, bool is_last) const {
#pragma unroll 4
    for (int first = 0; first < tile_rows; first += 32) {
      const int row = first + kit::lane_index(), offset = tile.offset_of(row, outer_stride);
      table.rows[row] = tile.rows.place_of(row);
      table.row_offsets[row] = row < tile.job.rows ? offset : -1;
    }
#pragma unroll 2
    for (int column = kit::lane_index(); column < tile_columns; column += 32) {
      uint32_t channel = tile.job.first_column + min(column, tile.job.columns - 1);
      const uint32_t x = window_w.take_from(channel), y = window_h.take_from(channel);
      channel += tile.job.group * channels;
      const int offset = channel * plane + y * tile.window.layer.w.results + x;
      table.columns[column] = {column < tile.job.columns ? offset : -1,
                               epilogue.scaling(channel).bias};
    }
    table.turns = tile.turns();
    table.column_count = tile.job.columns;
    table.is_last = is_last;
  }

  // A warpgroup of consumers calls it. The result is contiguous down a column, so the sums are
  // turned in shared memory, a chunk of columns at a time.
  __device__ __forceinline__ void store(const Sums (&sums)[blocks], const Table& table,
                                        Chunk& chunk, int warp) const {
    const kit::NamedBarrier barrier{1 + warp / 4, kit::warpgroup_size};
    const int* const row_offsets = table.row_offsets + warp / 4 * group_rows;
    const int columns = uniform(table.column_count);
    const float alpha = epilogue.scaling().alpha;
    const bool is_simple = this->is_simple();
#pragma unroll 1
    for (int first = 0; first < columns; first += chunk_columns) {
      barrier.arrive_and_wait();
#pragma unroll
      for (int start = 0; start < tile_columns; start += chunk_columns) {
        if (start != first) continue;
#pragma unroll
        for (int block = 0; block < blocks; ++block) {
#pragma unroll
          for (int i = 0; i < chunk_columns / 2; ++i) {
            chunk[Sums::first_column() + Sums::offset(i)][row_of(warp, block, Sums::half(i))] =
                sums[block][start / 2 + i];
          }
        }
      }
      barrier.arrive_and_wait();
      if (are_quads != 0) {
        store_chunk<4>(chunk, row_offsets, table.columns + first, alpha, is_simple);
      } else {
        store_chunk<1>(chunk, row_offsets, table.columns + first, alpha, is_simple);
      }
    }
  }

  // A thread has `Width` neighbouring rows, in several columns.
  template <int Width>
  __device__ __forceinline__ void store_chunk(const Chunk& chunk, const int* row_offsets,
                                              const Table::Column* columns, float alpha,
                                              bool is_simple) const {
    constexpr int down = group_rows / Width, apart = kit::warpgroup_size / down;
    const int thread = kit::fresh_thread_index() % kit::warpgroup_size, row = thread % down * Width;
    const int row_offset = row_offsets[row];
    const auto visit = [&](int turn, auto finish) {
      const int column = thread / down + turn * apart;
      const auto [offset, bias] = columns[column];
      auto values = kit::load<Width>(&chunk[column][row]);
      for (float& value : values.elements) value = conv::Scaling{alpha, bias}(value);
      finish(static_cast<uint32_t>(row_offset) + offset, values, (row_offset | offset) >= 0);
    };
    if (is_simple) {
      implicit::with_type<RESULT_TYPES>(epilogue.type_result, [&]<class T>(T) {
#pragma unroll
        for (int turn = 0; turn < chunk_columns / apart; ++turn) {
          visit(turn, [&](uint32_t offset, auto values, bool exists) {
            for (float& x : values.elements) x = epilogue.activation != 0 ? kit::relu(x) : x;
            epilogue.store<T>(offset, values, exists);
          });
        }
      });
      return;
    }
#pragma unroll 1
    for (int turn = 0; turn < chunk_columns / apart; ++turn) {
      visit(turn, [&](uint32_t offset, const auto& values, bool exists) {
        if (exists) epilogue.finish(offset, values);
      });
    }
  }

  conv::Epilogue epilogue;
  uint32_t are_quads;  // Whether every four rows are an aligned packet.
  // A column is a channel, or one of the pixels that a channel has under a window of this size.
  Divisor window_w, window_h;
  uint32_t channels;  // Of a group.
  uint32_t plane;
  uint32_t outer_stride;  // Between images, or between the parts of a filter gradient.
};

}  // namespace channels_first
