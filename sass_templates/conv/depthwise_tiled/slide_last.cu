// The forward pass or the input gradient, with channels last.
//
// Shared memory: the block's filters as f32; for each warp, a step's results as f32, which turns a
// lane's pixels into 4 channels for each store; and each warp's queue.
#include "conv/depthwise_tiled/queue.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::Epilogue epilogue;
  const void* source;
  Filters filters;
  Layer layer;
};

template <class Window>
__device__ void slide(const Arguments& arguments) {
  // The warp stores 4 pixels at a time.
  constexpr int row_stores = (Window::width + 3) / 4, stores = Window::up * row_stores;
  struct Shared {
    float filters[32 * Window::taps];
    float results[warps][Window::up][4 * row_stores][32];
  };

  const auto& [epilogue, source, filters, layer] = arguments;
  const int lane = kit::lane_index(), warp = kit::warp_index();
  uint32_t block = blockIdx.x;
  const uint32_t channel = layer.take_first_channel(block), item = block * warps + warp;
  const int channels = min(layer.channels - channel, 32);
  const int own = min(lane, channels - 1);
  const Layer::Place place = layer.place_of<Window>(min(item, layer.items - 1));
  const int first_step = Window::first_useful_step(place.source_top);

  const uint32_t memory = kit::dynamic_shared_address();
  Shared& shared = *kit::in_shared<Shared>(memory);
  const uint32_t ring = memory + sizeof shared + warp * SourceQueue<Window>::bytes(layer.elements);
  SourceQueue<Window> queue(layer, ring, source, place, channel, first_step);
  Pipeline<stages<Window>> pipeline(queue);
  const float* filter =
      filters.stage(shared.filters, layer.elements, Window::taps, channel, channels, own);
  const conv::Scaling scaling = epilogue.scaling(channel + own);
  const bool only_scales = epilogue.only_scales();
  __syncthreads();

  const int column = place.left + lane / 8, quad = lane % 8 * 4;
  const int pitch = layer.w.results * layer.channels;
  int64_t at = (int64_t{place.image} * layer.h.results + place.top + first_step) * pitch +
               (column * layer.channels + static_cast<int>(channel) + quad);
  const int end = quad < channels ? min(layer.w.results, place.left + Window::width) : 0;
  const int least = Window::up > 1 ? max(-place.top, 0) : 0;
  auto& results = shared.results[warp];

  Window::slide(
      Window::load(filter, own, filters.are_reversed), first_step,
      item < layer.items ? place.rows : first_step,
      [&] { return queue.read(pipeline.advance(queue)); },
      [&](int /*step*/, int row, const Row<Window::width>& sums) {
        for (int x = 0; x < Window::width; ++x) results[row][x][lane] = scaling(sums[x]);
      },
      [&](int step) {
        const auto visit_quad = [&](int store, auto use) {
          const int row = store / row_stores, x = store % row_stores * 4;
          const bool has_row = Window::up == 1 || (step + row >= least && step + row < place.rows);
          use(at + (row * pitch + x * layer.channels),
              kit::load(&results[0][lane / 8][quad] + 128 * store),
              has_row & is_below(column + x, end));
        };
        if (step + Window::up > 0) {
          __syncwarp();
          if (only_scales) {
            conv::with_type(epilogue.type_result, [&]<class T>(T) {
#pragma unroll
              for (int store = 0; store < stores; ++store) {
                visit_quad(store, [&](int64_t to, Row<4> values, bool exists) {
                  epilogue.store<T>(to, values, exists);
                });
              }
            });
          } else {
#pragma unroll 1
            for (int store = 0; store < stores; ++store) {
              visit_quad(store, [&](int64_t to, Row<4> values, bool exists) {
                if (exists) epilogue.finish(to, values);
              });
            }
          }
        }
        at += Window::up * pitch;
      });
  pipeline.drain();
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  with_window<WINDOWS>(arguments.layer.window,
                       [&]<class Window>(Window) { slide<Window>(arguments); });
}
