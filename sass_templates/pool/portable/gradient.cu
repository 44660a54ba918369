// The gradient of any pooling. A thread owns an input element, and adds up its shares of the
// windows that hold it, from the last to the first: so nothing is atomic, and nothing is cleared
// beforehand. For max and l2, pool.cu has left a summary of each window. No shared memory.
#include "pool/portable/places.cuh"

// Along one axis, the last window that begins at or before an element, and how far before.
struct LastWindow {
  int index;
  uint32_t distance;
};

// Calls visit(place, area) for each window that holds the element, along the axes from A on.
template <int A, class Visit>
__device__ void for_each_window(const Geometry& geometry, const LastWindow (&last)[4],
                                unsigned mode, uint64_t place, float area, Visit visit) {
  if constexpr (A == 4) {
    visit(place, area);
  } else {
    const Axis& axis = geometry.axis(A);
    auto [index, distance] = last[A];
#pragma unroll 1
    for (; index >= 0 && distance < axis.window; --index, distance += axis.stride.value) {
      for_each_window<A + 1>(geometry, last, mode, place + uint32_t(index) * axis.step,
                             area * axis.counted(index, mode), visit);
    }
  }
}

struct Arguments {
  const Element *input, *output_gradient;
  const uint32_t* summaries;
  Element* result;
  unsigned mode;
  Geometry geometry;
};

__global__ void __launch_bounds__(THREADS, 3) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Geometry& geometry = a.geometry;
  if (thread_index() >= geometry.count) return;
  const Thread thread(geometry);
  LastWindow last[4];
  for (int i = 0; i < 4; ++i) {
    const Axis& axis = geometry.axis(i);
    const uint32_t padded = thread.at[i] + axis.pad;
    const uint32_t index = min(uint32_t(axis.stride.divide(padded).quotient), axis.last_window);
    last[i] = {int(index), padded - index * axis.stride.value};
  }

  Lanes total{};
  pool::with_mode<float, LANES>(a.mode, [&]<class Part>(Part) {
    Lanes values{};
    if (std::is_same_v<Part, pool::L2<float, LANES>>) {
      values = kit::widen(thread.load(a.input, thread.own, geometry.own_lane_step));
    }
    for_each_window<0>(geometry, last, a.mode, thread.origin, 1, [&](uint64_t place, float area) {
      const Lanes gradient = kit::widen(thread.load(a.output_gradient, place, geometry.lane_step));
      const auto summary = kit::bit_cast<typename Part::Summary>(
          thread.load(a.summaries, place, geometry.lane_step, Part::has_summary));
      Part::add_share(total, summary, gradient, __frcp_rn(area), values, thread.own);
    });
  });
  thread.store(a.result, geometry.own_lane_step, kit::narrow<Element>(total));
}
