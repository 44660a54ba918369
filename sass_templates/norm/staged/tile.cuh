// A tile of a tensor [outer, c, inner], and its copy in shared memory, in f32.
//
// A tile is whole images, or one segment of an image's channels, and so is contiguous: it moves in
// packets wherever its rows start. If `inner` is large, it is a strip of `width` pixels instead.
#pragma once

#include "common/async_copy.cuh"
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "norm/shared/statistics.cuh"

namespace norms {

struct Tiling {
  Phase phase;
  kit::Divisor<uint32_t> inner, strips, segments;
  unsigned outer, columns;
  unsigned images, length, width;  // A tile's extents.
  unsigned pitch;                  // From one channel to the next, in shared memory.
  unsigned width_bits;             // Of a strip. All of an index if the tile is contiguous.
  unsigned floats;                 // The room for one tile, a multiple of 4.
  unsigned tiles, groups, turns;   // Each segment's tiles are dealt to `groups` blocks.
  unsigned has_packets;
};

extern __shared__ __align__(16) float shared_floats[];

// Written in C++, a store of values that come from several branches is split into four.
__device__ inline void store_quad(uint32_t to, const kit::Packet<float, 4>& quad) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(to), "f"(quad[0]), "f"(quad[1]),
               "f"(quad[2]), "f"(quad[3])
               : "memory");
}

class Tile {
 public:
  __device__ Tile(const Tiling& tiling, unsigned segment, unsigned index) : t_(tiling) {
    const auto [group, strip] = t_.strips.divide(index);
    const unsigned image = group * t_.images, pixel = strip * t_.width;
    const unsigned width = min(t_.width, t_.inner.value - pixel), column = segment * t_.length;
    columns = min(t_.length, t_.columns - column);
    rows = min(t_.images, t_.outer - image) * width;
    first_row = image * t_.inner.value + pixel;
    start_ = (int64_t{image} * t_.columns + column) * t_.inner.value + pixel;
    const bool is_strip = t_.strips.value > 1;
    run_ = is_strip ? width : rows * columns;
    end_ = is_strip ? columns << t_.width_bits : run_;
    head_ = t_.has_packets ? min(static_cast<unsigned>(-start_) % 8, run_) : 0;
    bulk_ = t_.has_packets ? (run_ - head_) / 8 * 8 : 0;
  }

  // The slot of a row's first element. Packets then start on multiples of 4.
  __device__ unsigned slot_of(unsigned row) const {
    return shift() + row + t_.inner.divide(row).quotient * (columns - 1) * t_.inner.value;
  }

  // Passes this thread's columns of a row, each with its address in the tile at `slots`. Four are
  // taken at a time, under predicates, since rows are often too short for a loop of their own.
  template <class Visit>
  __device__ void for_each_column(float* slots, unsigned row, Visit visit) const {
    const unsigned end = row < rows ? columns : 0, step = 4 * blockDim.x * t_.pitch;
    unsigned column = threadIdx.x;
    uint32_t at = __cvta_generic_to_shared(slots + slot_of(row) + column * t_.pitch);
#pragma unroll 1
    do {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (column < end) visit(column, kit::in_shared<float>(at));
        column = kit::fresh(column + blockDim.x), at = kit::fresh(at + step);
      }
    } while (column < end);
  }

  __device__ void prefetch(const Array& array) const {
    const unsigned spacing = 4 * array.packet_size();  // 64 bytes.
#pragma unroll 1
    for (unsigned at = thread_index() * spacing; at < end_; at += THREADS * spacing) {
      const Piece piece = element(at, 0);
      if (piece.exists) kit::prefetch(array.at(piece.offset));
    }
  }

  __device__ void load(const Array& array, float* slots) const {
    const unsigned step = THREADS * array.packet_size();
#pragma unroll 1
    for (unsigned at = thread_index() * array.packet_size(); at < packets_end(); at += 2 * step) {
      const Piece pieces[] = {packet(at), packet(at + step)};
      Bytes16 words[2];
      for (int i = 0; i < 2; ++i)
        words[i] = load_bytes(array.at(pieces[i].offset), pieces[i].exists);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const auto quads = kit::bit_cast<Quads>(array.unpack(words[i]));
        const uint32_t to = __cvta_generic_to_shared(slots + pieces[i].slot);
        if (pieces[i].exists) store_quad(to, quads[0]);
        if (pieces[i].exists && !array.is_f32()) store_quad(to + 16, quads[1]);
      }
    }
#pragma unroll 1
    for (unsigned at = thread_index(); at < elements_end(); at += 2 * THREADS) {
      const Piece pieces[] = {element(at, bulk_), element(at + THREADS, bulk_)};
      uint32_t bits[2];
      for (int i = 0; i < 2; ++i) bits[i] = array.bits(pieces[i].offset, pieces[i].exists);
      for (int i = 0; i < 2; ++i) {
        if (pieces[i].exists) slots[pieces[i].slot] = array.value_of(bits[i]);
      }
    }
  }

  __device__ void store(const float* slots, const Array& array) const {
    const unsigned size = array.packet_size();
#pragma unroll 1
    for (unsigned at = thread_index() * size; at < packets_end(); at += THREADS * size) {
      const Piece piece = packet(at);
      if (!piece.exists) continue;
      const Quads quads{kit::load(slots + piece.slot),
                        kit::load(slots + piece.slot + 4, !array.is_f32())};
      kit::store(reinterpret_cast<uint32_t*>(array.at(piece.offset)),
                 array.pack(kit::bit_cast<Array::Values>(quads)));
    }
#pragma unroll 1
    for (unsigned at = thread_index(); at < elements_end(); at += THREADS) {
      const Piece piece = element(at, bulk_);
      if (piece.exists) array.set(piece.offset, slots[piece.slot]);
    }
  }

  unsigned first_row, rows, columns;

 private:
  using Quads = kit::Packet<kit::Packet<float, 4>, 2>;

  struct Piece {
    int64_t offset;
    unsigned slot;
    bool exists;
  };

  __device__ unsigned shift() const { return static_cast<unsigned>(start_) % 4; }

  // A run is a channel of a strip, or all of a contiguous tile. It has `head_` single elements,
  // then `bulk_` in packets, and then single ones again. A strip has only packets, or none.
  __device__ unsigned packets_end() const { return bulk_ > 0 ? end_ : 0; }
  __device__ unsigned elements_end() const { return bulk_ == run_ ? 0 : end_ - bulk_; }

  __device__ Piece piece(unsigned index, unsigned skipped, unsigned limit) const {
    const unsigned run = index >> t_.width_bits, place = index - (run << t_.width_bits) + skipped;
    return {start_ + int64_t{run} * t_.inner.value + place, shift() + run * t_.pitch + place,
            index < end_ && place < limit};
  }
  __device__ Piece packet(unsigned index) const { return piece(index, head_, head_ + bulk_); }
  __device__ Piece element(unsigned index, unsigned gap) const {
    return piece(index, index < head_ ? 0 : gap, run_);
  }

  const Tiling& t_;
  int64_t start_;
  unsigned run_, end_, head_, bulk_;
};

// Which tiles a block takes.
struct Turns {
  __device__ explicit Turns(const Tiling& tiling) : t(tiling) {
    group = t.phase.in_order(blockIdx.x, gridDim.x);
    segment = t.segments.take_from(group);
  }

  // The tile of the next turn is fetched into L2 while `work` runs.
  template <class Work, class... Arrays>
  __device__ void for_each_tile(Work work, const Arrays&... inputs) const {
    const unsigned turns = t.turns - ((t.turns - 1) * t.groups + group >= t.tiles);
    const auto tile_in = [&](unsigned turn) {
      return Tile(t, segment, t.phase.in_order(turn, turns) * t.groups + group);
    };
#pragma unroll 1
    for (unsigned turn = 0; turn < turns; ++turn) {
      if (turn + 1 < turns) (tile_in(turn + 1).prefetch(inputs), ...);
      work(tile_in(turn));
      __syncthreads();
    }
  }

  __device__ unsigned first_column() const { return segment * t.length; }
  __device__ unsigned columns() const { return min(t.length, t.columns - first_column()); }

  const Tiling& t;
  unsigned group, segment;
};

}  // namespace norms
