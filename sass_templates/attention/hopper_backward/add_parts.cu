// Adds up, in order, the sums for dk and dv of the blocks that shared a key tile.
#include "attention/hopper_backward/problem.cuh"
#include "common/dependent.cuh"
#include "common/divisor.cuh"
#include "common/packet.cuh"

namespace attention {

using Element = ELEMENT;
constexpr int width = 4;

struct Arguments {
  Backward<Element> problem;
  kit::Divisor<uint32_t> row_packets, keys, kv_heads;
};

}  // namespace attention

__global__ void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Backward<Element>& problem = arguments.problem;
  uint32_t batch = blockIdx.x * blockDim.x + threadIdx.x;
  const int column = arguments.row_packets.take_from(batch) * width;
  const int key = arguments.keys.take_from(batch), kv_head = arguments.kv_heads.take_from(batch);
  kit::wait_for_previous_kernel().start_if_brief(problem.parts);
  if (batch >= problem.batches) return;

  kit::Packet<float, width> sums[2] = {};
#pragma unroll 4
  for (int part = 0; part < problem.parts; ++part) {
    for (int is_dv = 0; is_dv < 2; ++is_dv) {
      const auto terms = kit::load(problem.partial_row(is_dv, part, batch, kv_head, key) + column);
      for (int i = 0; i < width; ++i) sums[is_dv][i] += terms[i];
    }
  }
  kit::store(problem.dk.at(batch, kv_head, key) + column, kit::narrow<Element>(sums[0]));
  kit::store(problem.dv.at(batch, kv_head, key) + column, kit::narrow<Element>(sums[1]));
}
