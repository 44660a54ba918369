// The forward pass or the input gradient, with channels last and pixels of any size.
//
// Shared memory: the filters of the block's slice, as f32.
#include "conv/depthwise_tiled/stream.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::Epilogue epilogue;
  const void* source;
  Filters filters;
  Layer layer;
};

// Like Filters::stage(), in a third of the code.
__device__ void stage(const Filters& filters, bool is_f16, int64_t first, int count, uint32_t to) {
  constexpr int batch = 7;
  const uint16_t* from = static_cast<const uint16_t*>(filters.data) + first;
  const int last = count - 1, step_bytes = filters.are_reversed ? -4 : 4;
  if (filters.are_reversed) to += 4 * last;
#pragma unroll 1
  for (int start = threadIdx.x; start <= last; start += batch * threads) {
    uint32_t words[batch];
    for (int i = 0; i < batch; ++i)
      words[i] = word_if(from + start + i * threads, start + i * threads <= last);
    for (int i = 0; i < batch; ++i) {
      const int at = start + i * threads;
      float* cell = kit::in_shared<float>(to + step_bytes * at);
      const float weight = widen(words[i], is_f16);
      if (at <= last) *cell = weight;
    }
  }
}

// Stores the elements of a row whose bits are set. They lie `apart` elements apart. A plain
// result has 16 bits, and is only scaled.
template <int Width>
__device__ void store_row(const conv::Epilogue& epilogue, bool is_plain, int64_t at, uint32_t apart,
                          Row<Width> values, uint32_t wanted) {
  if (is_plain) {
    implicit::with_type<kit::bf16, kit::f16>(epilogue.type_result, [&]<class T>(T) {
      char* first = kit::fresh(reinterpret_cast<char*>(static_cast<T*>(epilogue.result) + at));
#pragma unroll
      for (uint32_t x = 0; x < Width; ++x) {
        conv::store_if(reinterpret_cast<T*>(pixel_at(first, x, 2 * apart)),
                       kit::narrow<T>(Row<1>{values[x]}), wanted & (1 << x));
      }
    });
    return;
  }
#pragma unroll 1
  for (wanted &= (1 << Width) - 1; wanted != 0; wanted >>= 1, at += apart) {
    if ((wanted & 1) != 0) epilogue.finish(at, Row<1>{values[0]});
    for (int x = 1; x < Width; ++x) values[x - 1] = values[x];
  }
}

template <class Window>
__device__ void slide(const Arguments& arguments) {
  const auto& [epilogue, source, filters, layer] = arguments;
  const Layer::Seat seat = layer.seat();
  const int own = min(seat.own, seat.channels - 1);
  const uint32_t channel = seat.first_channel + own;
  const Layer::Place place = layer.place_of<Window>(min(seat.slot, layer.items - 1));
  // The lanes of a warp stay in step.
  const int first_step = Window::first_useful_step(layer.bands.value == 1 ? layer.h.origin : 0);

  SourceStream<Window> stream(layer, source, place, channel, first_step);
  const uint32_t staged = kit::fresh(kit::dynamic_shared_address());
  stage(filters, layer.elements.type == TYPE_F16, int64_t{seat.first_channel} * Window::taps,
        seat.channels * Window::taps, staged);
  const float* filter = kit::in_shared<float>(staged) +
                        (filters.are_reversed ? seat.channels - 1 - own : own) * Window::taps;
  const conv::Scaling scaling = epilogue.scaling(channel);
  const bool is_plain = epilogue.only_scales() && epilogue.type_result != TYPE_F32;
  __syncthreads();
  if (seat.slot >= layer.items || seat.own != own) return;

  const int pitch = layer.w.results * layer.channels;
  int64_t at = (int64_t{place.image} * layer.h.results + place.top + first_step) * pitch +
               (place.left * layer.channels + static_cast<int>(channel));
  const uint32_t columns = bits_inside(place.left, layer.w.results);
  const int least = Window::up > 1 ? max(-place.top, 0) : 0;
  Row<Window::width> results[Window::up]{};

  Window::slide(
      Window::load(filter, own, filters.are_reversed), first_step, layer.rows,
      [&] {
        const auto seen = stream.read();
        stream.advance();
        return seen;
      },
      [&](int /*step*/, int row, const Row<Window::width>& sums) {
        for (int x = 0; x < Window::width; ++x) results[row][x] = scaling(sums[x]);
      },
      [&](int step) {
#pragma unroll 1
        for (int row = step; row < step + Window::up; ++row, at += pitch) {
          if (row >= least && row < place.rows) {
            store_row(epilogue, is_plain, at, layer.channels, results[0], columns);
          }
          results[0] = results[Window::up - 1];
        }
        for (auto& row : results) row = {};  // Or they are kept for the next step.
      });
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  with_window<WINDOWS>(arguments.layer.window,
                       [&]<class Window>(Window) { slide<Window>(arguments); });
}
