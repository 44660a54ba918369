// The filter gradient, with channels first. A block sums one part of the tiles of some channels.
//
// Shared memory: a tile of the input, one of the output gradient, and each thread's sums, which the
// block adds in order. Sums that are kept in registers take the place of the tiles at the end.
#include "conv/depthwise_tiled/windows.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::PartialSums partial_sums;
  const void *input, *output_gradient;
  Layer layer;
  uint32_t parts, tiles;
  uint32_t gradient_at, sums_at;  // In shared memory.
  int sums_pitch;
};

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const auto& [partial_sums, input, output_gradient, layer, parts, tiles, gradient_at, sums_at,
               sums_pitch] = arguments;
  uint32_t part = blockIdx.x;
  const uint32_t channel = layer.channel_blocks.take_from(part) * layer.planes;
  const uint32_t memory = kit::dynamic_shared_address();
  float* cells = kit::in_shared<float>(memory + sums_at);

  Window::Sums sums(layer, cells + threadIdx.x * sums_pitch);
  for (uint32_t number = part; number < tiles; number += parts) {
    const Tile<Window> tile(layer, channel, number);
    const Run inputs = tile.sources(), gradients = tile.results();
    inputs.copy(memory, input, layer.elements);
    gradients.copy(memory + gradient_at, output_gradient, layer.elements);
    kit::commit_copies();
    kit::wait_for_copies<0, threads>();
    if (const Band& band = tile.band; tile.has_band()) {
      sums.add({inputs, memory, layer.elements, tile.plane, band.source_top, band.source_left},
               {gradients, memory + gradient_at, layer.elements, tile.plane, band.top, band.left},
               min(layer.rows, layer.h.results - band.top), layer.w.results - band.left);
    }
    __syncthreads();
  }
  sums.save();
  __syncthreads();

  const int sharers = layer.strips.value * layer.bands.value;
  const uint32_t count = min(layer.planes, layer.channels - channel) * layer.taps;
#pragma unroll 1
  for (uint32_t element = threadIdx.x; element < count; element += threads) {
    const float* first = cells + element / layer.taps * sharers * sums_pitch + element % layer.taps;
    float sum = 0;
#pragma unroll 2
    for (int i = 0; i < sharers; ++i) sum += first[i * sums_pitch];
    partial_sums.store(part, int64_t{channel} * layer.taps + element, sum);
  }
}
