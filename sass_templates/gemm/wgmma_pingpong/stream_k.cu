// gemm.cu's product with stream-K: a cluster takes the spans of stream_k.cuh in place of whole
// patches. The warps' roles and the shared memory are the same. After a span of a shared patch, a
// warp passes its sums to partial_sums.cuh, and runs the epilogue only if it is the last to do so.

#include "common/cluster.cuh"
#include "common/dependent.cuh"
#include "common/tile_order.cuh"
#include "gemm/wgmma_pingpong/finisher.cuh"
#include "gemm/wgmma_pingpong/partial_sums.cuh"
#include "gemm/wgmma_pingpong/stream_k.cuh"

using Cursor = pipelined::Cursor<ELEMENT, WIDTH>;
using WarpSlots = Slots<ELEMENT, SLOTS>;
constexpr int tile_rows = 128, threads = 3 * kit::warpgroup_size;
constexpr bool takes_turns = WIDTH < 256;
constexpr int halves = takes_turns ? 2 : 1;  // Of a tile, for one warpgroup.
using Partials = PartialSums<WIDTH, halves>;

struct Shared {
  alignas(1024) unsigned char ring[STAGES * (tile_rows + WIDTH) * pipelined::step_bytes];
  WarpSlots::Slot slots[8][SLOTS];
  pipelined::Barriers barriers;
  kit::Barrier slot_is_full[8][SLOTS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Product {
  // A cluster's tiles make a patch.
  __device__ pipelined::Corner corner_of(uint32_t patch) const {
    auto [matrix, row, column] = order[patch];
    if (pipeline.sharing == pipelined::shares_second) row = 2 * row + kit::cluster_rank();
    if (pipeline.sharing == pipelined::shares_first) column = 2 * column + kit::cluster_rank();
    return {static_cast<int>(row * tile_rows), static_cast<int>(column * WIDTH),
            static_cast<int>(matrix)};
  }

  __device__ Span span_at(uint32_t index) const {
    return stream_k.span(blockIdx.x >> (pipeline.sharers - 1), index);
  }

  __device__ Partials partial_sums(uint32_t patch, int warp) const {
    const uint32_t warps = pipeline.sharers * Partials::warps;
    const uint32_t own = kit::cluster_rank() * Partials::warps + warp % Partials::warps;
    const uint32_t before = stream_k.spans_before(patch);
    const uint32_t count = stream_k.spans_before(patch + 1) - before;
    return {saved + (before * warps + own * count) * Partials::warp_quads,
            arrivals + (patch - stream_k.whole) * warps + own, count};
  }

  __device__ void load(Shared& shared, pipelined::Corner corner) const {
    kit::wait_for_previous_kernel();
    Cursor cursor(pipeline, shared.barriers, shared.ring);
    Span span = span_at(0);
#pragma unroll 1
    for (uint32_t index = 1; span.steps > 0; ++index) {
      pipeline.with_sharing([&](auto sharing) {
#pragma unroll 1
        for (int step = 0; step < span.steps; ++step, cursor.advance())
          cursor.load(corner, span.first_step + step, sharing);
      });
      span = span_at(index);
      corner = corner_of(span.patch);
    }
    if (pipeline.sharers == 1) return;
#pragma unroll 1
    for (int stage = 0; stage < STAGES; ++stage, cursor.advance()) cursor.wait_until_empty();
  }

  __device__ __forceinline__ void consume(Shared& shared, int warp) {
    const int group = warp / 4;
    const kit::NamedBarrier own_turn{1 + group, 256}, other_turn{2 - group, 256};
    Cursor cursor(pipeline, shared.barriers, shared.ring);
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    Finisher<ELEMENT, WIDTH, halves, WarpSlots> finisher(
        output, {shared.slots[warp], shared.slot_is_full[warp]});
    const int first_row = takes_turns ? 0 : 64 * group;
    const auto warps_corner = [&](uint32_t patch) {
      pipelined::Corner corner = corner_of(patch);
      corner.first += first_row + warp % 4 * piece_rows;
      return corner;
    };
    uint32_t index = takes_turns ? group : 0;
    Span following = span_at(index);
    Tiles tiles{{}, warps_corner(following.patch)};
#pragma unroll 1
    for (; following.steps > 0; index += halves) {
      const Span span = following;
      following = span_at(index + halves);
      // Only a tile that this warp is sure to finish has its C fetched ahead.
      tiles = {tiles.next, warps_corner(following.patch), stream_k.is_whole(following)};
      const bool is_whole = stream_k.is_whole(span), is_last = span_at(index + 1).steps == 0;
      finisher.load_bias(tiles.current);
      if (takes_turns && index > 0) {
        const int skipped = span_at(index - 1).steps;
        cursor.skip(skipped / STAGES, skipped % STAGES);
        own_turn.arrive_and_wait();
      }
      if (is_whole && index < halves && finisher.has_c()) finisher.request_first_c(tiles.current);
      kit::Fragment<WIDTH> sums[halves];
      cursor.multiply(sums, first_row, span.steps, [&](int step) {
        if (takes_turns && step == span.steps - 1 && !is_last) other_turn.arrive();
      });
      if (!is_whole) {
        if (!partial_sums(span.patch, warp).gather(sums, span.number)) continue;
        if (finisher.has_c()) finisher.request_first_c(tiles.current);
      }
      if (is_last) next.start_if_brief(finisher.pieces);
      finisher.finish(sums, tiles);
    }
    finisher.end();
  }

  __device__ __forceinline__ void run() {
    Shared& shared = kit::shared_memory<Shared>();
    const int warp = kit::warp_index();
    pipeline.initialize(shared.barriers, warp, takes_turns ? 4 : 8);
    if (warp >= 4 && kit::elect_one()) {
      if (warp == 4) output.d_map->prefetch();
      for (kit::Barrier& full : shared.slot_is_full[warp - 4]) full.initialize(1);
    }
    const pipelined::Corner first_corner = corner_of(span_at(0).patch);
    kit::publish_barriers();
    if (pipeline.sharers > 1) {
      kit::cluster_publish_barriers();
      kit::cluster_wait();
    }
    if (warp >= 4) {
      kit::grow_to_registers<232>();
      consume(shared, warp - 4);
    } else {
      kit::shrink_to_registers<40>();
      if (warp == 0 && kit::elect_one()) load(shared, first_corner);
    }
  }

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;  // With at most two sharers.
  kit::TileOrder order;
  StreamK stream_k;
  float4* saved;
  uint32_t* arrivals;
  Output output;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  product.run();
}
