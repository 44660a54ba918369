// Each block loads a run of a source's packets, and stores it to one or several slices of y.
//
// Neighbouring blocks take the same run for different slices. So slices that interleave in memory
// are written together, and a source that more than one block repeats comes from L2.
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"

namespace {

using From = FROM;
using To = TO;

struct Place {
  uint32_t outer, inner, row, column;
};

template <class T>
struct Rows {
  __device__ T* at(const Place& place) const {
    return data + (uint64_t{place.outer} * outer_stride + uint64_t{place.inner} * inner_stride +
                   uint64_t{place.row} * row_stride + place.column);
  }

  T* data;
  uint32_t outer_stride, inner_stride, row_stride;  // Wider ones would triple the multiplications.
};

struct Arguments {
  Rows<const From> x, x1, x2, x3;
  Rows<To> y;
  int64_t slice_stride;
  kit::Divisor<uint32_t> groups, in_row, rows, inner;
  uint32_t accesses, slices, repeats;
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
  const uint32_t first = run * (TURNS * THREADS) + threadIdx.x;

  const kit::NextKernel next = kit::wait_for_previous_kernel();
  kit::Packet<From, width> loaded[TURNS];
  To* targets[TURNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    uint32_t index = min(first + turn * THREADS, a.accesses - 1);
    const uint32_t column = a.in_row.take_from(index) * width, row = a.rows.take_from(index);
    const auto [outer, inner] = a.inner.divide(index);
    const Place place{outer, inner, row, column};
    loaded[turn] = kit::load<width>(x.at(place));
    targets[turn] = y.at(place);
  }
  next.start_if_brief(1);

#pragma unroll 1
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      if (first + turn * THREADS < a.accesses) kit::store(targets[turn], converted(loaded[turn]));
      targets[turn] += a.slice_stride;
    }
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  a.has_packets ? copy<PACKET>(a) : copy<1>(a);
}
