// Any pooling: a thread owns an output and walks its window. No shared memory; L1 serves the
// overlap.
//
// With `summaries`, it prepares a gradient instead, and writes a word for each window: the low bits
// of its winner's place, or its inverted norm.
#include "pool/portable/places.cuh"

constexpr int at_once = 3;  // Loads in flight, along w.

template <class Part>
__device__ Part walk_window(const Element* input, const Geometry& geometry, const Thread& thread) {
  uint32_t counts[4];
  uint64_t corner = thread.origin;
  for (int axis = 0; axis < 4; ++axis) {
    const Axis::Range range = geometry.axis(axis).inside(thread.at[axis]);
    counts[axis] = range.count;
    corner += range.first * geometry.axis(axis).step;
  }

  Part part = Part::empty(corner);
  const auto take_row = [&](uint64_t row) {
#pragma unroll 1
    for (uint32_t s = 0; s < counts[3]; s += at_once) {
      kit::Packet<Element, LANES> values[at_once];
      for (int i = 0; i < at_once; ++i) {
        values[i] = thread.load(input, row + (s + i) * geometry.w.step, geometry.lane_step,
                                i == 0 || s + i < counts[3]);
      }
      for (int i = 0; i < at_once; ++i) {
        if (i > 0 && s + i >= counts[3]) continue;
        part = part.then(Part::of(kit::widen(values[i]), row + (s + i) * geometry.w.step));
      }
    }
  };
#pragma unroll 1
  for (uint32_t j = 0; j < counts[0]; ++j) {
#pragma unroll 1
    for (uint32_t t = 0; t < counts[1]; ++t) {
#pragma unroll 1
      for (uint32_t r = 0; r < counts[2]; ++r) {
        take_row(corner + j * geometry.c.step + t * geometry.d.step + r * geometry.h.step);
      }
    }
  }
  return part;
}

struct Arguments {
  const Element* input;
  uint32_t* summaries;
  Element* result;
  unsigned mode;
  Geometry geometry;
};

__global__ void __launch_bounds__(THREADS, 4) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Geometry& geometry = a.geometry;
  if (thread_index() >= geometry.count) return;
  const Thread thread(geometry);
  pool::with_mode<float, LANES>(a.mode, [&]<class Part>(Part) {
    if (Part::has_summary && a.summaries != nullptr) {
      const auto summary = walk_window<Part>(a.input, geometry, thread).summary();
      return thread.store(a.summaries, geometry.own_lane_step,
                          kit::bit_cast<kit::Packet<uint32_t, LANES>>(summary));
    }
    float area = 1;
    for (int axis = 0; axis < 4; ++axis)
      area *= geometry.axis(axis).counted(thread.at[axis], a.mode);
    const Lanes pooled = walk_window<Part>(a.input, geometry, thread).pooled(__frcp_rn(area));
    thread.store(a.result, geometry.own_lane_step, kit::narrow<Element>(pooled));
  });
}
