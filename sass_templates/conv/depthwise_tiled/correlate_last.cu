// The filter gradient, with channels last. A block sums one part of the bands of 32 channels.
//
// Shared memory: each warp's two queues. At the end they hold its sums, [lane][tap], which the
// block adds in order.
#include "conv/depthwise_tiled/queue.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::PartialSums partial_sums;
  const void *input, *output_gradient;
  Layer layer;
  uint32_t parts, warp_bytes;
};

template <class Window>
__device__ void correlate(const Arguments& arguments) {
  const auto& [partial_sums, input, output_gradient, layer, parts, warp_bytes] = arguments;
  const int warp = kit::warp_index();
  uint32_t part = blockIdx.x;
  const uint32_t channel = layer.take_first_channel(part);
  const uint32_t memory = kit::dynamic_shared_address(), own = memory + warp * warp_bytes;

  typename Window::Taps sums{};
  for (uint32_t item = part * warps + warp; item < layer.items; item += parts * warps) {
    const Layer::Place place = layer.place_of<Window>(item);
    SourceQueue<Window> inputs(layer, own, input, place, channel, Window::first_step);
    Queue<Window::width, 1> gradients(layer, own + SourceQueue<Window>::bytes(layer.elements),
                                      output_gradient, layer.h.results, layer.w.results,
                                      place.image, channel, place.top, place.left, 0, place.rows);
    Pipeline<stages<Window>> pipeline(inputs, gradients);
    Window::correlate(sums, layer.h, layer.w, place, place.rows, [&](Row<Window::width>& gradient) {
      const int stage = pipeline.advance(inputs, gradients);
      gradient = gradients.read(stage)[0];
      return inputs.read(stage);
    });
    pipeline.drain();
  }

  float* cells = kit::in_shared<float>(own) + kit::lane_index() * Window::taps;
#pragma unroll
  for (int tap = 0; tap < Window::taps; ++tap) cells[tap] = sums[tap];
  __syncthreads();
  const int count = min(layer.channels - channel, 32) * Window::taps;
#pragma unroll 1
  for (int cell = threadIdx.x; cell < count; cell += threads) {
    float sum = 0;
    for (int i = 0; i < warps; ++i) sum += kit::in_shared<float>(memory + i * warp_bytes)[cell];
    partial_sums.store(part, int64_t{channel} * Window::taps + cell, sum);
  }
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  with_window<WINDOWS>(arguments.layer.window,
                       [&]<class Window>(Window) { correlate<Window>(arguments); });
}
