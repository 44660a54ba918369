// The gradient of any pooling. A thread owns an input element, and adds up its shares of the
// windows that hold it, from the last to the first: so nothing is atomic, and nothing is cleared
// beforehand. For max, l2 and lp, pool.cu has left a summary of each window, unless the caller has
// the indices of the maxima. No shared memory.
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
    for (; index >= 0 && distance < axis.reach; --index, distance += axis.stride.value) {
      if (axis.dilation.value > 1 && axis.dilation.divide(distance).remainder != 0) continue;
      for_each_window<A + 1>(geometry, last, mode, place + uint32_t(index) * axis.step,
                             area * axis.counted(index, mode), visit);
    }
  }
}

struct Arguments {
  const Element *input, *output_gradient;
  const uint32_t* summaries;
  const int64_t* indices;
  Element* result;
  unsigned mode;
  float power, power_divisor;
  Geometry geometry;
};

__global__ void __launch_bounds__(THREADS, IS_LP ? 2 : 3) KERNEL(KERNEL_PARAMETERS) {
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
  const auto for_each_gradient = [&](auto add) {
    for_each_window<0>(geometry, last, a.mode, thread.origin, 1, [&](uint64_t place, float area) {
      add(kit::widen(thread.load(a.output_gradient, place, geometry.lane_step)), place, area);
    });
  };
  if (!IS_LP && a.indices != nullptr) {
    const int64_t own =
        (int64_t{thread.at[1]} * geometry.h.size + thread.at[2]) * geometry.w.size + thread.at[3];
    for_each_gradient([&](const Lanes& gradient, uint64_t place, float /*area*/) {
      const Indices winners = thread.load(a.indices, place, geometry.lane_step);
      for (int i = 0; i < LANES; ++i) total[i] += winners[i] == own ? gradient[i] : 0;
    });
  } else {
    pool::with_any_mode<LANES>(a.mode, a.power, a.power_divisor, [&]<class Part>(Part mode) {
      Lanes values{};
      if (reads_values<Part>) {
        values = kit::widen(thread.load(a.input, thread.own, geometry.own_lane_step));
      }
      for_each_gradient([&](const Lanes& gradient, uint64_t place, float area) {
        const auto summary = kit::bit_cast<typename Part::Summary>(
            thread.load(a.summaries, place, geometry.lane_step, Part::has_summary));
        mode.add_share(total, summary, gradient, __frcp_rn(area), values, thread.own);
      });
    });
  }
  thread.store(a.result, geometry.own_lane_step, kit::narrow<Element>(total));
}
