// Each block loads a run of a source's packets, and stores it to one or several slices of y.
//
// Neighbouring blocks take the same run for different slices. So slices that interleave in memory
// are written together, and a source that more than one block repeats comes from L2.
#include "common/dependent.cuh"
#include "common/packet.cuh"
#include "common/walk.cuh"

namespace {

using From = FROM;
using To = TO;
using Walk = kit::Walk<THREADS, TURNS>;
using kit::Place, kit::Rows;

struct Arguments {
  Rows<const From> x, x1, x2, x3;
  Rows<To> y;
  Walk walk;
  int64_t slice_stride;
  kit::Divisor<uint32_t> groups;
  uint32_t slices, repeats;
  int has_packets;
};

__device__ Rows<const From> source_of(const Arguments& a, uint32_t slice) {
  Rows<const From> source = a.x;
  if (slice == 1 && a.x1.data != nullptr) source = a.x1;
  if (slice == 2 && a.x2.data != nullptr) source = a.x2;
  if (slice == 3 && a.x3.data != nullptr) source = a.x3;
  __builtin_assume(__isGlobal(source.data));  // The choice hides that from the compiler.
  return source;
}

// A copy has integer types, and so keeps every bit of a NaN.
template <class T, int width>
__device__ kit::Packet<To, width> converted(const kit::Packet<T, width>& packet) {
  if constexpr (std::is_same_v<T, To>) {
    return packet;
  } else {
    return kit::narrow<To>(kit::widen(packet));
  }
}

template <int width>
__device__ void copy(const Arguments& a) {
  const auto [run, group] = a.groups.divide(blockIdx.x);
  const uint32_t slice = group * a.repeats, repeats = min(a.repeats, a.slices - slice);
  const Rows<const From> x = source_of(a, slice);
  Rows<To> y = a.y;
  y.data += slice * a.slice_stride;

  const kit::NextKernel next = kit::wait_for_previous_kernel();
  kit::Packet<From, width> loaded[TURNS];
  To* targets[TURNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const Place place = a.walk.place_of(min(Walk::access(run, turn), a.walk.accesses - 1), width);
    loaded[turn] = kit::load<width>(x.at(place));
    targets[turn] = y.at(place);
  }
  next.start_if_brief(1);

#pragma unroll 1
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      if (Walk::access(run, turn) < a.walk.accesses) {
        kit::store(targets[turn], converted(loaded[turn]));
      }
      targets[turn] += a.slice_stride;
    }
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  a.has_packets ? copy<PACKET>(a) : copy<1>(a);
}
