// The elements of a segment before its first whole packet and after its last, in rows that are no
// multiple of 16 bytes. A team has a thread for each element of a packet.
#pragma once

#include "norm/rows/share.cuh"

namespace norms {

class Edges {
 public:
  static constexpr int size = 2 * IS_RAGGED;  // A thread's elements: one at each end.

  // Leaves the whole packets to `share`. `row` is the row's offset.
  __device__ Edges(Share& share, int64_t row, unsigned packet_size) : share_(share), row_(row) {
    if constexpr (size > 0) {
      const unsigned head = -(static_cast<unsigned>(row) + share.start) & (packet_size - 1);
      const unsigned tail = (share.count - head) & (packet_size - 1);
      holds_[0] = threadIdx.x < head, holds_[1] = threadIdx.x < tail;
      share.start += head, share.count -= head + tail;
    }
  }

  // They are converted later, so that they are in flight together with the packets. An f32 is read
  // in halves: were there a load for each type into one register, the second would await the first.
  struct Bits {
    uint32_t low[2], high[2];
  };
  __device__ Bits load(const Array& array) const {
    Bits bits{};
    for (int end = 0; end < size; ++end) {
      const auto* const halves = reinterpret_cast<uint16_t*>(array.at(offset(end)));
      if (holds_[end]) bits.low[end] = halves[0];
      if (holds_[end] && array.is_f32()) bits.high[end] = halves[1];
    }
    return bits;
  }

  // The edges follow a Share's values.
  __device__ static void convert(const Bits& bits, const Array& array, float* values) {
    for (int end = 0; end < size; ++end) {
      values[Share::size + end] = array.value_of(bits.low[end] | bits.high[end] << 16);
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (int end = 0; end < size; ++end) {
      if (holds_[end]) visit(Share::size + end);
    }
  }

  __device__ void write(const float* values, const Array& array) const {
    for_each([&](int i) { array.set(offset(i - Share::size), values[i]); });
  }

 private:
  // Threads count outwards from the packets.
  __device__ int64_t offset(int end) const {
    const unsigned thread = kit::fresh_thread_index();
    return row_ + (end == 0 ? share_.start - 1 - thread : share_.start + share_.count + thread);
  }

  const Share& share_;
  int64_t row_;
  bool holds_[2];
};

}  // namespace norms
