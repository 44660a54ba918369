// Where a thread works. It owns one place in one tensor and visits places in the other, for several
// lanes at once: the elements of a packet, or the same element of images that lie `groups` apart.
// Places count loads, not elements.
#pragma once

#include "common/divisor.cuh"
#include "pool/portable/lp.cuh"

using Element = ELEMENT;
using Divisor = kit::Divisor<uint64_t>;
using Lanes = kit::Packet<float, LANES>;
using Indices = kit::Packet<int64_t, LANES>;

// Whether an element's share of the gradient depends on its value.
template <class Part>
constexpr bool reads_values =
    std::is_same_v<Part, pool::L2<float, LANES>> || std::is_same_v<Part, pool::Lp<LANES>>;

enum Layout : unsigned { channels_last, channels_first, batch_last };  // As in operation.py.

struct Axis {
  struct Range {
    uint32_t first, count;
  };

  // How many taps lie in the first `length` elements of a window, which is at least 1.
  __device__ uint32_t taps_within(uint32_t length) const {
    return min(dilation.value == 1 ? length : dilation.divide(length - 1).quotient + 1, window);
  }

  __device__ int start_of(uint32_t window_index) const { return window_index * stride.value - pad; }

  // The elements of the input that a window holds. A long dilation may step over them all.
  __device__ Range inside(uint32_t window_index) const {
    const int start = start_of(window_index);
    const uint32_t skipped = start < 0 ? taps_within(-start) : 0;
    return {start + skipped * dilation.value, taps_within(size - start) - skipped};
  }

  // What an average counts along this axis.
  __device__ float counted(uint32_t window_index, unsigned mode) const {
    if (mode == pool::average_with_padding_mode) return taps_within(end - start_of(window_index));
    return max(inside(window_index).count, 1U);
  }

  uint32_t size, last_window, window, reach, pad;
  uint32_t end;  // Of the padding after the input.
  kit::Divisor<uint32_t> dilation;
  Divisor stride;
  Divisor threads;    // Along this axis; 1 if it is the innermost.
  uint64_t step;      // In the visited tensor.
  uint64_t tap_step;  // The step times the dilation.
};

struct Geometry {
  __device__ const Axis& axis(int index) const {
    return index == 0 ? c : index == 1 ? d : index == 2 ? h : w;
  }

  uint64_t count;  // Of threads.
  unsigned layout;
  uint64_t images, groups;
  uint64_t own_lane_step, lane_step, image_step;
  Divisor innermost;
  Divisor pixel_step;  // w.step, for dividing by it.
  Axis c, d, h, w;
};

__device__ inline uint64_t thread_index() { return uint64_t{blockIdx.x} * THREADS + threadIdx.x; }

// From the fastest, threads run along c or the groups if one is contiguous, then w, h, d, c,
// groups.
class Thread {
 public:
  __device__ explicit Thread(const Geometry& geometry) {
    uint64_t image = thread_index();
    const uint32_t innermost = geometry.innermost.take_from(image);
    own = thread_index();
    if (geometry.layout == batch_last) own += image * (geometry.images - geometry.groups);
    for (int axis = 3; axis >= 0; --axis) at[axis] = geometry.axis(axis).threads.take_from(image);
    if (geometry.layout == channels_last) at[0] = innermost;
    if (geometry.layout == batch_last) image = innermost;
    origin = image * geometry.image_step;
    for (int load = 0; load < loads; ++load) {
      exists_[load] = load == 0 || image + load * geometry.groups < geometry.images;
    }
  }

  // A lane that has no image, or is not wanted, gets zeros.
  template <class T>
  __device__ kit::Packet<T, LANES> load(const T* tensor, uint64_t place, uint64_t lane_step,
                                        bool is_wanted = true) const {
    // Or the compiler keeps an address for each lane, tensor and loop, and spills them.
    asm("" : "+l"(place));
    kit::Packet<kit::Packet<T, RUN>, loads> runs;
    for (int i = 0; i < loads; ++i) {
      runs[i] = kit::load<RUN>(tensor + (place + i * lane_step) * RUN, is_wanted && exists_[i]);
    }
    return kit::bit_cast<kit::Packet<T, LANES>>(runs);
  }

  template <class T>
  __device__ void store(T* tensor, uint64_t lane_step, const kit::Packet<T, LANES>& values) const {
    const auto runs = kit::bit_cast<kit::Packet<kit::Packet<T, RUN>, loads>>(values);
    for (int i = 0; i < loads; ++i) {
      if (exists_[i]) kit::store(tensor + (own + i * lane_step) * RUN, runs[i]);
    }
  }

  uint64_t own;
  uint32_t at[4];   // The coordinates of `own`.
  uint64_t origin;  // Where its image starts in the visited tensor.

 private:
  static constexpr int loads = LANES / RUN;

  bool exists_[loads];
};
