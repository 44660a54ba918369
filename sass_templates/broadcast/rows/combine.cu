// Each block loads a run of packets from both operands, and stores their products or sums.
#include "common/dependent.cuh"
#include "common/packet.cuh"
#include "common/walk.cuh"

namespace {

using A = A_TYPE;
using B = B_TYPE;
using Walk = kit::Walk<THREADS, TURNS>;
using kit::Place, kit::Rows;
constexpr int width = kit::Packet<A>::size;

struct Arguments {
  Rows<const A> a;
  Rows<const B> b;
  Rows<A> y;
  Walk walk;
  int a_per_row, b_per_row, adds;
};

// A packet, or else the row's one value.
template <int count, class T>
__device__ kit::Packet<T, count> load(const Rows<const T>& rows, Place place) {
  if (count == 1) place.column = 0;
  return kit::load<count>(rows.at(place));
}

// With counts that are known only at run time, the compiler unpacks a load before the next starts.
template <int a_count, int b_count>
__device__ void combine(const Arguments& p) {
  const auto access = [](int turn) { return Walk::access(blockIdx.x, turn); };
  const auto is_inside = [&](int turn) { return access(turn) < p.walk.accesses; };
  if (!is_inside(0)) return;

  const kit::NextKernel next = kit::wait_for_previous_kernel();
  kit::Packet<A, a_count> a[TURNS];
  kit::Packet<B, b_count> b[TURNS];
  A* targets[TURNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    // Past the end, a thread reads its own first packet again. In place, others are being written.
    const Place place = p.walk.place_of(is_inside(turn) ? access(turn) : access(0), width);
    a[turn] = load<a_count>(p.a, place);
    b[turn] = load<b_count>(p.b, place);
    targets[turn] = p.y.at(place);
  }
  next.start_if_brief(1);

#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    kit::Packet<float, width> y;
    for (int i = 0; i < width; ++i) {
      const float left = kit::widen(a[turn][i % a_count]), right = kit::widen(b[turn][i % b_count]);
      y[i] = p.adds ? left + right : left * right;
    }
    if (is_inside(turn)) kit::store(targets[turn], kit::narrow<A>(y));
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, 4) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments p = KERNEL_ARGUMENTS;
  if (p.a_per_row) return combine<1, width>(p);
  p.b_per_row ? combine<width, 1>(p) : combine<width, width>(p);
}
