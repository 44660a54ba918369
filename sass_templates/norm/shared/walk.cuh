// A thread's way down its columns of a tensor [slabs, rows, columns]. walk.py says how each
// layout is seen so. A thread has 16 bytes of each row, or one element, and a block has a strip of
// such threads and one part of the rows.
#pragma once

#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "norm/shared/statistics.cuh"

namespace norms {

struct Columns {
  kit::Divisor<uint32_t> strips, packets;  // Of all slabs, and of one row.
  kit::Divisor<uint32_t> run;              // After so many rows comes a gap.
  int64_t slab_stride, row_stride, gap;    // In elements.
  unsigned all_packets, rows, part_rows;
  unsigned is_upright;  // Rows are a packet wide, so neighbouring threads take neighbouring rows.
};

// One access of a thread.
struct Access {
  static constexpr int size = HAS_PACKETS ? 8 : 1;
  using Values = kit::Packet<float, size>;

#if HAS_PACKETS
  __device__ static unsigned width(const Array& array) { return array.packet_size(); }
  __device__ void load(const Array& array, int64_t offset, bool is_wanted) {
    words = load_bytes(array.at(offset), is_wanted);
  }
  __device__ Values values(const Array& array) const { return array.unpack(words); }
  __device__ static void store(const Array& array, int64_t offset, const Values& values) {
    kit::store(reinterpret_cast<uint32_t*>(array.at(offset)), array.pack(values));
  }

  Bytes16 words;
#else
  __device__ static unsigned width(const Array&) { return 1; }
  __device__ void load(const Array& array, int64_t offset, bool is_wanted) {
    bits = array.bits(offset, is_wanted);
  }
  __device__ Values values(const Array& array) const { return {array.value_of(bits)}; }
  __device__ static void store(const Array& array, int64_t offset, const Values& values) {
    array.set(offset, values[0]);
  }

  uint32_t bits;
#endif
};

// The mean of each of a thread's columns, and the squares about that.
struct Moments {
  // Welford's update, for several rows at a time. `each(visit)` passes their values. Before the
  // first, `mean` is set to any of them.
  template <class Each>
  __device__ void add(Each each) {
    Access::Values sum{};
    each([&](const Access::Values& values) {
      for (int j = 0; j < Access::size; ++j) {
        const float distance = values[j] - mean[j];
        sum[j] += distance, squares[j] += distance * distance;
      }
      ++count;
    });
    const float share = inverse(fmaxf(count, 1));
    for (int j = 0; j < Access::size; ++j) {
      mean[j] += sum[j] * share, squares[j] -= sum[j] * share * sum[j];
    }
  }

  Access::Values mean{}, squares{};
  float count = 0;
};

class Walk {
 public:
  __device__ Walk(const Columns& columns, unsigned width, unsigned block)
      : width(width),
        across(columns.is_upright ? blockDim.y : blockDim.x),
        down(columns.is_upright ? blockDim.x : blockDim.y),
        x(columns.is_upright ? threadIdx.y : threadIdx.x),
        y(columns.is_upright ? threadIdx.x : threadIdx.y),
        part(block),
        c_(columns) {
    first_packet = c_.strips.take_from(part) * across;
    packet_ = min(first_packet + x, c_.all_packets - 1);
    const auto [slab, place] = c_.packets.divide(packet_);
    start_ = slab * c_.slab_stride + place * width;
    first_row_ = part * c_.part_rows;
    rows_ = min(c_.part_rows, c_.rows - first_row_);
    end_ = first_packet + x < c_.all_packets ? rows_ : 0;
  }

  // The same for the whole block, if a thread takes `count` rows on each.
  __device__ unsigned trips(unsigned count) const { return (rows_ - 1) / (count * down) + 1; }
  // Of the thread's row number `step`.
  __device__ bool has(unsigned step) const { return step * down + y < end_; }
  __device__ int64_t offset(unsigned step) const {
    const unsigned row = first_row_ + step * down + y;
    return start_ + row * c_.row_stride + c_.run.divide(row).quotient * c_.gap;
  }
  // Among the columns of all slabs. Values that an f32 packet lacks count as its last.
  __device__ unsigned column(unsigned i) const { return packet_ * width + min(i, width - 1); }

  unsigned width, across, down, x, y, part, first_packet;

 private:
  const Columns& c_;
  int64_t start_;
  unsigned packet_, first_row_, rows_, end_;
};

}  // namespace norms
