// Which of a row's elements a thread holds in its registers.
#pragma once

#include "common/async_copy.cuh"
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "norm/shared/statistics.cuh"

namespace norms {

struct Rows {
  // A team beyond the last row reads that one, and writes nothing.
  __device__ int64_t offset(unsigned row) const {
    return int64_t{min(row, phase.rows - 1)} * columns;
  }

  Phase phase;
  kit::Divisor<uint32_t> segments;
  unsigned columns, length;  // Of a row, and of a segment.
};

// A team's threads take 16 bytes of x in turn. An f32 array beside a 16-bit x has 32 bytes there.
class Share {
 public:
  static constexpr int size = ELEMENTS;
  using Values = kit::Packet<float, size>;

  __device__ Share(const Rows& rows, const Array& x, unsigned segment)
      : start(segment * rows.length),
        count(min(rows.length, rows.columns - start)),
        first_(kit::fresh_thread_index() * x.packet_size()),
        second_quad_(x.is_f32() ? 4 * blockDim.x : 4) {}

  // The place in the segment of value i.
  __device__ unsigned place(int i) const {
    return first_ + i / 8 * 8 * blockDim.x + i / 4 % 2 * second_quad_ + i % 4;
  }
  __device__ bool holds(int i) const { return place(i / 4 * 4) < count; }

  template <class Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < size; i += 4) {
      if (holds(i)) visit(i), visit(i + 1), visit(i + 2), visit(i + 3);
    }
  }

  // Passes each i with its value in `array` and in the `others`, which have the same type. `row` is
  // the row's offset. Places beyond the segment repeat its end, which is cheaper than a predicate.
  // After each `AtOnce` values comes a branch, which bounds the registers that the loads take.
  template <int AtOnce = size, class Visit, class... Others>
  __device__ void read(int64_t row, Visit visit, const Array& array,
                       const Others&... others) const {
    array.with_type([&]<class T>(T*) {
      [&](const auto*... segments) {
#pragma unroll
        for (int i = 0; i < size; i += kit::Packet<T>::size) {
          if (i > 0 && i % AtOnce == 0 && !holds(i)) break;
          [&](const auto&... packets) {
            for (int j = 0; j < kit::Packet<T>::size; ++j) visit(i + j, packets[j]...);
          }(widen<T>(load_bytes(segments + inside<T>(i), true))...);
        }
      }(segment_of<T>(array, row), segment_of<T>(others, row)...);
    });
  }

  template <class Floats>
  __device__ void write(int64_t row, const Floats& values, const Array& array) const {
    array.with_type([&]<class T>(T*) {
      T* const segment = segment_of<T>(array, row);
#pragma unroll
      for (int i = 0; i < size; i += kit::Packet<T>::size) {
        kit::Packet<float, kit::Packet<T>::size> packet;
        for (int j = 0; j < packet.size; ++j) packet[j] = values[i + j];
        const auto narrow = kit::narrow<T>(packet);
        if (holds(i)) kit::store(segment + place(i), narrow);
      }
    });
  }

  unsigned start, count;  // The segment's first column, and its columns.

 private:
  // Left to itself, the compiler adds `row` to each place anew, in 64 bits.
  template <class T>
  __device__ T* segment_of(const Array& array, int64_t row) const {
    const T* const first = reinterpret_cast<T*>(array.data) + row + start;
    return static_cast<T*>(__cvta_global_to_generic(kit::fresh(__cvta_generic_to_global(first))));
  }
  template <class T>
  __device__ unsigned inside(int i) const {
    return min(place(i), count - kit::Packet<T>::size);
  }

  unsigned first_, second_quad_;
};

}  // namespace norms
