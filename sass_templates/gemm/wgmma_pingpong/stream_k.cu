// gemm.cu's product with stream-K: a cluster takes the spans of stream_k.cuh in place of whole
// patches. After a span of a shared patch, a
// warp passes its sums to partial_sums.cuh, and runs the epilogue only if it is the last to do so.

#include "gemm/wgmma_pingpong/block.cuh"
#include "gemm/wgmma_pingpong/partial_sums.cuh"
#include "gemm/wgmma_pingpong/stream_k.cuh"

using Partials = PartialSums<WIDTH, halves>;

struct Product {
  __device__ uint32_t first_patch() const { return span_at(0).patch; }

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
      corner = corner_of(*this, span.patch);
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
      pipelined::Corner corner = corner_of(*this, patch);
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

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;  // With at most two sharers.
  kit::TileOrder order;
  StreamK stream_k;
  float4* saved;
  uint32_t* arrivals;
  Output output;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  run(product);
}
