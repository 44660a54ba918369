// The filter gradient, with channels last and pixels of any size. A block sums one part of the
// bands of a slice of the channels.
//
// Shared memory: the threads' sums, [thread][tap], which the block adds in order.
#include "conv/depthwise_tiled/stream.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::PartialSums partial_sums;
  const void *input, *output_gradient;
  Layer layer;
  uint32_t slots;  // Those that every channel of a slice has.
  uint32_t taps;
};

template <class Window>
__device__ void correlate(const Arguments& arguments, const Layer::Seat& seat, float* cells) {
  const auto& [partial_sums, input, output_gradient, layer, slots, taps] = arguments;
  const uint32_t channel = seat.first_channel + seat.own;
  const uint32_t end = seat.slot < slots && seat.own < seat.channels ? layer.items : 0;

  typename Window::Taps sums{};
  for (uint32_t item = seat.slot; item < end; item += slots) {
    const Layer::Place place = layer.place_of<Window>(item);
    SourceStream<Window> inputs(layer, input, place, channel, Window::first_step);
    Stream<Window::width, 1> gradients(layer, output_gradient, layer.h.results, layer.w.results,
                                       place.image, channel, place.top, place.left, 0, place.rows);
    Window::correlate(sums, layer.h, layer.w, place, place.rows, [&](Row<Window::width>& gradient) {
      gradient = gradients.read()[0];
      const auto seen = inputs.read();
      inputs.advance();
      gradients.advance();
      return seen;
    });
  }
#pragma unroll
  for (int tap = 0; tap < Window::taps; ++tap) cells[threadIdx.x * Window::taps + tap] = sums[tap];
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Layer& layer = arguments.layer;
  const Layer::Seat seat = layer.seat();
  float* cells = kit::in_shared<float>(kit::dynamic_shared_address());
  with_window<WINDOWS>(layer.window,
                       [&]<class Window>(Window) { correlate<Window>(arguments, seat, cells); });
  __syncthreads();

  // The block's first thread may have any channel of the slice.
  const uint32_t taps = arguments.taps, period = layer.slice_channels.value * taps;
  const uint32_t lead = layer.slice_channels.divide(seat.block * threads).remainder * taps;
#pragma unroll 1
  for (uint32_t cell = threadIdx.x; cell < seat.channels * taps; cell += threads) {
    float sum = 0;
    const uint32_t first = cell < lead ? cell + period - lead : cell - lead;
#pragma unroll 1
    for (uint32_t at = first; at < threads * taps; at += period) sum += cells[at];
    arguments.partial_sums.store(seat.block, int64_t{seat.first_channel} * taps + cell, sum);
  }
}
