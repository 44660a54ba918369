// The first pass. A block works out the offsets and deltas of one strip of queries, and clears its
// turns. It also gives zeros to the queries that see no key, which the main pass may never visit.
#include "attention/hopper_backward/problem.cuh"
#include "attention/shared/softmax.cuh"
#include "common/dependent.cuh"
#include "common/divisor.cuh"

namespace attention {

using Element = ELEMENT;
using Packet = kit::Packet<Element>;
constexpr int row_lanes = 4;

struct Arguments {
  Backward<Element> problem;
  View<const Element> o, o_gradient;
  View<const float> lse;
  kit::Divisor<uint32_t> strips, heads;
  int strip_pieces;
};

// The rounding error of huge scores could give weights far above 1. NaN leaves those to redo.cu.
__device__ float offset_of(float lse) {
  if (lse == -infinity) return infinity;
  return fabsf(lse) < 0x1p20F ? lse * log2_e : NAN;
}

}  // namespace attention

__global__ __launch_bounds__(256) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Backward<Element>& problem = arguments.problem;
  const int row = threadIdx.x / row_lanes, first_column = threadIdx.x % row_lanes * Packet::size;
  uint32_t batch = blockIdx.x;
  const int query = arguments.strips.take_from(batch) * strip_rows + row;
  const int head = arguments.heads.take_from(batch);
  const bool exists = query < problem.band.q_len;
  const int columns = exists ? problem.scale.head_dim : 0;
  kit::wait_for_previous_kernel().start_if_brief(4);

  const float lse = exists ? *arguments.lse.at(batch, head, query) : -infinity;
  float delta = 0;
  for (int column = first_column; column < columns; column += 2 * row_lanes * Packet::size) {
    Packet outputs[2], gradients[2];
    for (int i = 0; i < 2; ++i) {
      const int at = column + i * row_lanes * Packet::size;
      outputs[i] = kit::load(arguments.o.at(batch, head, query) + at, at < columns);
      gradients[i] = kit::load(arguments.o_gradient.at(batch, head, query) + at, at < columns);
    }
    for (int i = 0; i < 2; ++i) {
      for (int j = 0; j < Packet::size; ++j) {
        delta = fmaf(kit::widen(outputs[i][j]), kit::widen(gradients[i][j]), delta);
      }
    }
  }
  delta = kit::quad_reduce(delta, kit::Sum());
  if (first_column == 0) {
    problem.offsets[blockIdx.x][row] = offset_of(lse);
    problem.deltas[blockIdx.x][row] = delta;
  }
  if (problem.band.keys_of(query).size() == 0) {
    for (int column = first_column; column < columns; column += row_lanes * Packet::size) {
      kit::store(problem.dq.at(batch, head, query) + column, Packet{});
    }
  }
  if (threadIdx.x < arguments.strip_pieces) {
    problem.turns[int64_t{blockIdx.x} * arguments.strip_pieces + threadIdx.x] = 0;
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) *problem.status = {};
}
