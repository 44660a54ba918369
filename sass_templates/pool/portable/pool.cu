// Any pooling: a thread owns an output and walks its window. No shared memory; L1 serves the
// overlap.
//
// With `summaries`, it prepares a gradient instead, and writes a word for each window: the low bits
// of its winner's place, its norm for lp, or its inverted norm for l2.
#include "pool/portable/places.cuh"

constexpr int at_once = 3;  // Loads in flight, along w.

// The elements of the input that a thread's window holds.
struct Window {
  __device__ Window(const Geometry& geometry, const Thread& thread) : corner(thread.origin) {
    for (int axis = 0; axis < 4; ++axis) {
      const Axis::Range range = geometry.axis(axis).inside(thread.at[axis]);
      counts[axis] = range.count;
      corner += range.first * geometry.axis(axis).step;
      if (axis == 0) plane = corner;
    }
  }

  // From the low bits of each winner's place.
  __device__ Indices indices_of(const kit::Packet<uint32_t, LANES>& winners,
                                const Geometry& geometry) const {
    const bool is_empty = counts[1] == 0 || counts[2] == 0 || counts[3] == 0;
    Indices indices;
    for (int i = 0; i < LANES; ++i) {
      const uint64_t place = corner - plane + (winners[i] - uint32_t(corner));
      indices[i] = is_empty ? -1 : int64_t(geometry.pixel_step.divide(place).quotient);
    }
    return indices;
  }

  uint32_t counts[4];
  uint64_t corner, plane;  // The places of its first element, and of the first in its channel.
};

template <class Part>
__device__ Part walk(const Part& mode, const Window& window, const Element* input,
                     const Geometry& geometry, const Thread& thread) {
  const auto& counts = window.counts;
  Part part = mode.empty(window.corner);
  const auto take_row = [&](uint64_t place) {
#pragma unroll 1
    for (uint32_t s = 0; s < counts[3]; s += at_once, place += at_once * geometry.w.tap_step) {
      kit::Packet<Element, LANES> values[at_once];
      for (int i = 0; i < at_once; ++i) {
        values[i] = thread.load(input, place + i * geometry.w.tap_step, geometry.lane_step,
                                i == 0 || s + i < counts[3]);
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (i > 0 && s + i >= counts[3]) continue;
        part = part.then(Part::of(kit::widen(values[i]), place + i * geometry.w.tap_step));
      }
    }
  };
#pragma unroll 1
  for (uint32_t j = 0; j < counts[0]; ++j) {
#pragma unroll 1
    for (uint32_t t = 0; t < counts[1]; ++t) {
#pragma unroll 1
      for (uint32_t r = 0; r < counts[2]; ++r) {
        take_row(window.corner + j * geometry.c.tap_step + t * geometry.d.tap_step +
                 r * geometry.h.tap_step);
      }
    }
  }
  return part;
}

struct Arguments {
  const Element* input;
  uint32_t* summaries;
  int64_t* indices;
  Element* result;
  unsigned mode;
  float power, power_divisor;
  Geometry geometry;
};

__global__ void __launch_bounds__(THREADS, IS_LP ? 2 : 4) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Geometry& geometry = a.geometry;
  if (thread_index() >= geometry.count) return;
  const Thread thread(geometry);
  const Window window(geometry, thread);
  const auto store = [&](auto* tensor, const auto& values) {
    thread.store(tensor, geometry.own_lane_step, values);
  };
  pool::with_any_mode<LANES>(a.mode, a.power, a.power_divisor, [&]<class Part>(Part mode) {
    // Only a walk of its own lets the compiler drop the winners from the usual one.
    if constexpr (std::is_same_v<Part, pool::Max<float, LANES>>) {
      if (a.summaries != nullptr || a.indices != nullptr) {
        const Part whole = walk(mode, window, a.input, geometry, thread);
        if (a.summaries != nullptr) return store(a.summaries, whole.winner);
        store(a.result, kit::narrow<Element>(whole.pooled(1)));
        return store(a.indices, window.indices_of(whole.winner, geometry));
      }
    }
    float area = 1;
    for (int axis = 0; axis < 4; ++axis)
      area *= geometry.axis(axis).counted(thread.at[axis], a.mode);
    const Part whole = walk(mode, window, a.input, geometry, thread);
    if (reads_values<Part> && a.summaries != nullptr) {
      return store(a.summaries, kit::bit_cast<kit::Packet<uint32_t, LANES>>(whole.summary()));
    }
    store(a.result, kit::narrow<Element>(whole.pooled(__frcp_rn(area))));
  });
}
