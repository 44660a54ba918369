// A tile of short rows. It moves between global and shared memory as plain bytes, 16 at a time, and
// a thread then takes one row after another into its registers.
#pragma once

#include "common/async_copy.cuh"
#include "norm/shared/statistics.cuh"

namespace norms {

struct Tiling {
  unsigned rows, columns, tile_rows;
};

// A row of at most `Most` elements. Those that it lacks are skipped under predicates.
template <class T, int Most>
class Row {
 public:
  __device__ Row(unsigned index, unsigned columns) : index(index), columns_(columns) {}

  template <class Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int j = 0; j < Most; ++j) {
      if (j <= (Most == LONGEST ? LONGEST / 2 : 0) || j < columns_) visit(j);
    }
  }

  __device__ kit::Packet<float, Most> read(uint32_t tile) const {
    kit::Packet<float, Most> values{};
    for_each([&](int j) { values[j] = kit::widen(in(tile)[j]); });
    return values;
  }
  template <class ValueOf>
  __device__ void write(uint32_t tile, ValueOf value_of) const {
    for_each([&](int j) { in(tile)[j] = kit::narrow<T>(value_of(j)); });
  }

  unsigned index;  // In the tile.

 private:
  __device__ T* in(uint32_t tile) const { return kit::in_shared<T>(tile) + index * columns_; }

  unsigned columns_;
};

class Tile {
 public:
  __device__ Tile(const Tiling& tiling, unsigned first_row)
      : first_row(first_row),
        rows_(min(tiling.tile_rows, tiling.rows - first_row)),
        columns_(tiling.columns) {}

  // `row_bytes` are those of one row of the array. The copy is complete after wait().
  __device__ void fetch(uint32_t to, const void* array, unsigned row_bytes) const {
    const char* const from = static_cast<const char*>(array) + int64_t{first_row} * row_bytes;
    for_each_piece(
        row_bytes, [&](unsigned at) { kit::copy_or_zero<16>(to + at, from + at, true); },
        [&](unsigned at) { *kit::in_shared<char>(to + at) = from[at]; });
  }
  __device__ static void wait() {
    kit::commit_copies();
    kit::wait_for_copies<0, THREADS>();
  }

  __device__ void store(uint32_t from, char* array, unsigned row_bytes) const {
    char* const to = array + int64_t{first_row} * row_bytes;
    __syncthreads();
    const auto packet = [&](unsigned at) {
      kit::store(reinterpret_cast<uint32_t*>(to + at),
                 kit::load(kit::in_shared<uint32_t>(from + at)));
    };
    for_each_piece(row_bytes, packet,
                   [&](unsigned at) { to[at] = *kit::in_shared<char>(from + at); });
  }

  // Passes this thread's Rows. The loop is compiled for each type, and for two lengths.
  template <class Visit>
  __device__ void for_each_row(const Array& array, Visit visit) const {
    array.with_type([&]<class T>(T*) {
      2 * columns_ <= LONGEST ? loop<Row<T, LONGEST / 2>>(visit) : loop<Row<T, LONGEST>>(visit);
    });
  }

  unsigned first_row;

 private:
  template <class Kind, class Visit>
  __device__ void loop(Visit visit) const {
#pragma unroll 1
    for (unsigned row = threadIdx.x; row < rows_; row += THREADS) visit(Kind(row, columns_));
  }

  // Only the last tile can end with single bytes.
  template <class OfPacket, class OfByte>
  __device__ void for_each_piece(unsigned row_bytes, OfPacket packet, OfByte byte) const {
    const unsigned bytes = rows_ * row_bytes, whole = bytes / 16 * 16;
#pragma unroll 1
    for (unsigned at = 16 * threadIdx.x; at < whole; at += 16 * THREADS) packet(at);
    if (whole + threadIdx.x < bytes) byte(whole + threadIdx.x);
  }

  unsigned rows_, columns_;
};

// A gain or a bias for each column.
__device__ inline kit::Packet<float, LONGEST> parameters(const Array& array, unsigned columns,
                                                         float if_absent) {
  __shared__ __align__(16) float staged[LONGEST];
  __syncthreads();
  if (threadIdx.x < LONGEST)
    staged[threadIdx.x] = array.get(min(threadIdx.x, columns - 1), if_absent);
  __syncthreads();
  return kit::load<LONGEST>(staged);
}

}  // namespace norms
