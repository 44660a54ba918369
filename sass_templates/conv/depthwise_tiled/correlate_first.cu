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

// Leaves the thread's sums in its cells.
template <class Window>
__device__ void correlate(const Arguments& arguments, uint32_t channel, uint32_t part,
                          float* cells) {
  const auto& [partial_sums, input, output_gradient, layer, parts, tiles, gradient_at, sums_at,
               sums_pitch] = arguments;
  const uint32_t memory = kit::dynamic_shared_address();
  typename Window::Sums sums(layer, cells);
  for (uint32_t number = part; number < tiles; number += parts) {
    const Tile<Window> tile(layer, channel, number);
    const Run inputs = tile.sources(), gradients = tile.results();
    inputs.copy(memory, input, layer.packed_sources, layer.elements);
    gradients.copy(memory + gradient_at, output_gradient, layer.packed_results, layer.elements);
    kit::commit_copies();
    kit::wait_for_copies<0, threads>();
    if (const Band& band = tile.band; tile.has_band()) {
      sums.add(
          layer, band, min(layer.rows, layer.h.results - band.top),
          {inputs, memory, layer.elements, tile.source_plane(), band.source_top, band.source_left},
          {gradients, memory + gradient_at, layer.elements, tile.plane, band.top, band.left});
    }
    __syncthreads();
  }
  sums.save();
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Layer& layer = arguments.layer;
  uint32_t part = blockIdx.x;
  const uint32_t channel = layer.channel_blocks.take_from(part) * layer.planes;
  float* cells = kit::in_shared<float>(kit::dynamic_shared_address() + arguments.sums_at);
  const int sums_pitch = arguments.sums_pitch;
  with_window<WINDOWS>(layer.window, [&]<class Window>(Window) {
    correlate<Window>(arguments, channel, part, cells + threadIdx.x * sums_pitch);
  });
  __syncthreads();

  const int sharers = layer.strips.value * layer.bands.value;
  const uint32_t count = min(layer.planes, layer.channels - channel) * layer.taps;
#pragma unroll 1
  for (uint32_t element = threadIdx.x; element < count; element += threads) {
    const float* first = cells + element / layer.taps * sharers * sums_pitch + element % layer.taps;
    float sum = 0;
#pragma unroll 2
    for (int i = 0; i < sharers; ++i) sum += first[i * sums_pitch];
    arguments.partial_sums.store(part, int64_t{channel} * layer.taps + element, sum);
  }
}
