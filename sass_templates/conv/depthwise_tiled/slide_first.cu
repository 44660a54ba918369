// The forward pass or the input gradient, with channels first.
//
// Shared memory: the tile's results as f32, its source, and its filters. Filters that the threads
// take into registers lie where the results will.
#include "conv/depthwise_tiled/windows.cuh"

using namespace depthwise;

namespace {

struct Arguments {
  conv::Epilogue epilogue;
  const void* source;
  Filters filters;
  Layer layer;
  uint32_t source_at, filters_at;  // In shared memory.
};

// Stores those values of a row whose bits are set. Given an `if`, the compiler would move a sum's
// last terms into it, and the sums would not overlap. Lanes that are 14 apart meet only every other
// bank, so they store pairs if they can.
template <int N>
__device__ void put(uint32_t to, const Row<N>& row, uint32_t wanted, bool are_pairs) {
#define PUT_IF(store) "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared" store "; }"
  if (N % 2 == 0 && are_pairs) {
    for (int x = 1; x < N; x += 2) {
      asm volatile(PUT_IF(".v2.f32 [%1], {%2, %3}")::"r"(wanted & (1 << x)), "r"(to + 4 * x - 4),
                   "f"(row[x - 1]), "f"(row[x]));
    }
    return;
  }
  for (int x = 0; x < N; ++x) {
    asm volatile(PUT_IF(".f32 [%1], %2")::"r"(wanted & (1 << x)), "r"(to + 4 * x), "f"(row[x]));
  }
#undef PUT_IF
}

// The block stores whole quads, and then the few elements before and after them.
__device__ void store(const conv::Epilogue& epilogue, const Run& run, const float* scaled) {
  const int end = run.lead() + run.count;
  const int first_quad = min((run.lead() + 3) & ~3, end), quads_end = max(end & ~3, first_quad);
  const int64_t origin = run.first - run.lead();
  const int thread = threadIdx.x, first = first_quad + 4 * thread;
  if (epilogue.only_scales()) {
    conv::with_type(epilogue.type_result, [&]<class T>(T) {
#pragma unroll 1
      for (int at = first; at < quads_end; at += 4 * threads) {
        epilogue.store<T>(origin + at, kit::load(scaled + at));
      }
    });
  } else {
#pragma unroll 1
    for (int at = first; at < quads_end; at += 4 * threads) {
      epilogue.finish(origin + at, kit::load(scaled + at));
    }
  }
  const int at = thread < 3 ? run.lead() + thread : quads_end + thread - 3;
  if (at < (thread < 3 ? first_quad : end)) epilogue.finish(origin + at, Row<1>{scaled[at]});
}

// Leaves the tile's scaled sums in shared memory, and returns where they belong.
template <class Window>
__device__ Run slide(const Arguments& arguments) {
  const auto& [epilogue, source, filters, layer, source_at, filters_at] = arguments;
  uint32_t block = blockIdx.x;
  const uint32_t channel = layer.channel_blocks.take_from(block) * layer.planes;
  const Tile<Window> tile(layer, channel, block);
  const Run sources = tile.sources(), results = tile.results();
  const Band& band = tile.band;
  const int own = min(tile.plane, tile.planes - 1);

  const uint32_t memory = kit::dynamic_shared_address();
  sources.copy(memory + source_at, source, layer.packed_sources, layer.elements);
  kit::commit_copies();
  const float* filter = filters.stage(kit::in_shared<float>(memory + filters_at), layer.elements,
                                      layer.taps, channel, tile.planes, own);
  const conv::Scaling scaling = epilogue.scaling(channel + own);
  __syncthreads();
  const auto weights = Window::load(filter, own, filters.are_reversed);
  kit::wait_for_copies<0, threads>();

  if (tile.has_band()) {
    const Reader reader(sources, memory + source_at, layer.elements, tile.source_plane(),
                        band.source_top, band.source_left);
    const uint32_t corner = memory + 4 * results.index_of(tile.plane, band.top, band.left);
    const uint32_t columns = inside_mask<Window::width>(band.left, layer.w.results);
    const bool are_pairs = (layer.w.results | layer.w.shift) % 2 == 0;
    Window::slide(layer, weights, reader, [&](int row, Row<Window::width> sums) {
      for (float& sum : sums.elements) sum = scaling(sum);
      const uint32_t wanted = is_below(band.top + row, layer.h.results) ? columns : 0;
      put(corner + 4 * row * layer.w.results, sums, wanted, are_pairs);
    });
  }
  return results;
}

}  // namespace

__global__ __launch_bounds__(threads, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const Run results = with_window<WINDOWS>(
      arguments.layer.window, [&]<class Window>(Window) { return slide<Window>(arguments); });
  __syncthreads();
  store(arguments.epilogue, results, kit::in_shared<float>(kit::dynamic_shared_address()));
}
