// Each block reads a tile of x by rows into shared memory, and writes it to y by columns.
//
// The tile's shape comes with the launch, so that an image of 3 channels fills a block as a square
// matrix does. Each tensor is accessed in packets if its alignment allows, and else by elements.
// Shared memory holds a word for each element: about 17 KB, and at most 25 KB.
#include "common/async_copy.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"

namespace {

using From = FROM;
using To = TO;
// A copy has integer types, and so keeps every bit of a NaN.
constexpr bool is_cast = !std::is_same_v<From, To>;
using Word = std::conditional_t<is_cast, float, uint32_t>;

// How a block's threads share a tile of x or of y: they take its accesses in turn, line after line.
// At 3 TB/s an H100 can issue about 38 instructions for a 16-bit element, so this is frugal.
struct Walk {
  int has_packets;
  uint32_t line_bytes;
  uint32_t accesses, inverse;  // Those in a line of a whole tile, and 2^31 over that, rounded up.
};

template <class T>
struct Matrices {
  T* data;
  int64_t outer_stride, inner_stride;
  Walk walk;
};

struct Arguments {
  Matrices<const From> x;
  Matrices<To> y;
  kit::Divisor<uint32_t> tiles_in_band, bands, inner;
  int rows, columns, tile_rows, tile_columns, pitch;
};

// A line is a row of x or of y.
struct Place {
  uint32_t line, offset;
};

// The block's tile in x or in y.
template <class T>
struct Part {
  template <int width>
  __device__ Place place(int turn) const {
    const uint32_t index = turn * THREADS + threadIdx.x, line = __umulhi(2 * index, walk.inverse);
    return {line, (index - line * walk.accesses) * width};
  }
  __device__ bool has(Place place) const {
    return place.line < size.line && place.offset < size.offset;
  }
  __device__ T* at(Place place) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    Byte* line = reinterpret_cast<Byte*>(corner) + uint64_t{place.line} * walk.line_bytes;
    return reinterpret_cast<T*>(line) + place.offset;
  }

  T* corner;
  Walk walk;
  Place size;
};

template <class T>
__device__ Part<T> part_of(const Matrices<T>& all, uint32_t outer, uint32_t inner, Place first,
                           Place size) {
  const Part<T> matrix{all.data + outer * all.outer_stride + inner * all.inner_stride, all.walk};
  return {matrix.at(first), all.walk, size};
}

template <class Result, class T, int width>
__device__ kit::Packet<Result, width> converted(const kit::Packet<T, width>& packet) {
  if constexpr (is_cast) {
    return kit::narrow<Result>(kit::widen(packet));
  } else {
    kit::Packet<Result, width> same;
    for (int i = 0; i < width; ++i) same[i] = static_cast<Result>(packet[i]);
    return same;
  }
}

// Eight loads in flight are enough, and need few registers.
template <int width>
__device__ void read_rows(const Part<const From>& x, Word* tile, int pitch) {
  constexpr int turns = TILE_ELEMENTS / THREADS / width, at_once = turns < 8 ? turns : 8;
#pragma unroll 1
  for (int first = 0; first < turns; first += at_once) {
    kit::Packet<From, width> packets[at_once];
#pragma unroll
    for (int turn = 0; turn < at_once; ++turn) {
      const Place place = x.place<width>(first + turn);
      packets[turn] = kit::load<width>(x.at(place), x.has(place));
    }
    __syncwarp();  // Or ptxas would wait for the first loads before it issues the last.
#pragma unroll
    for (int turn = 0; turn < at_once; ++turn) {
      const Place place = x.place<width>(first + turn);
      if (!x.has(place)) continue;
      const auto words = converted<Word>(packets[turn]);
      for (int i = 0; i < width; ++i) tile[place.line * pitch + place.offset + i] = words[i];
    }
  }
}

template <int width>
__device__ void write_columns(const Part<To>& y, const Word* tile, int pitch) {
#pragma unroll 4
  for (int turn = 0; turn < TILE_ELEMENTS / THREADS / width; ++turn) {
    const Place place = y.place<width>(turn);
    if (!y.has(place)) continue;
    const Word* first = tile + (place.offset * pitch + place.line);
    kit::Packet<Word, width> words;
    for (int i = 0; i < width; ++i) words[i] = first[i * pitch];
    kit::store(y.at(place), converted<To>(words));
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS) void KERNEL(KERNEL_PARAMETERS) {
  Word* tile = kit::in_shared<Word>(kit::fresh(kit::dynamic_shared_address()));
  const Arguments a = KERNEL_ARGUMENTS;
  uint32_t index = blockIdx.x;
  const uint32_t column = a.tiles_in_band.take_from(index) * a.tile_columns;
  const uint32_t row = a.bands.take_from(index) * a.tile_rows;
  const auto [outer, inner] = a.inner.divide(index);
  const uint32_t rows = min(a.tile_rows, a.rows - row);
  const uint32_t columns = min(a.tile_columns, a.columns - column);

  const auto x = part_of(a.x, outer, inner, {row, column}, {rows, columns});
  x.walk.has_packets ? read_rows<PACKET>(x, tile, a.pitch) : read_rows<1>(x, tile, a.pitch);
  __syncthreads();
  const auto y = part_of(a.y, outer, inner, {column, row}, {columns, rows});
  y.walk.has_packets ? write_columns<PACKET>(y, tile, a.pitch) : write_columns<1>(y, tile, a.pitch);
}
