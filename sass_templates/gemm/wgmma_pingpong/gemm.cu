// A persistent product whose two consumer warpgroups take alternate tiles, of 128 rows by WIDTH.
// Only one multiplies at a time, and the other runs its whole epilogue meanwhile.
//
//   warpgroup 0   one thread loads with TMA
//   warpgroup 1   | tile 0 multiply | tile 0 epilogue | tile 2 multiply |
//   warpgroup 2                     | tile 1 multiply | tile 1 epilogue |
//
// A tile of 256 columns is too large for one warpgroup's registers. There each takes 64 rows of
// every tile, and the tensor cores rest during the epilogue.
//
// Shared memory: the ring of stages, SLOTS pieces of C or D for each consumer warp, and barriers.

#include "gemm/wgmma_pingpong/block.cuh"

struct Product {
  // The order deals the patches to the clusters in turn.
  __device__ uint32_t first_patch() const { return blockIdx.x >> (pipeline.sharers - 1); }
  __device__ uint32_t clusters() const { return gridDim.x >> (pipeline.sharers - 1); }

  __device__ void load(Shared& shared, pipelined::Corner corner) const {
    kit::wait_for_previous_kernel();
    Cursor cursor(pipeline, shared.barriers, shared.ring);
#pragma unroll 1
    for (uint32_t patch = first_patch(); patch < patches;
         corner = corner_of(*this, patch += clusters())) {
      pipeline.with_sharing([&](auto sharing) {
#pragma unroll 1
        for (int step = 0; step < steps; ++step, cursor.advance())
          cursor.load(corner, step, sharing);
      });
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
    const uint32_t own_first = first_patch() + (takes_turns ? group * clusters() : 0);
    const uint32_t stride = halves * clusters();
    pipelined::Corner corner = warps_corner(own_first);
#pragma unroll 1
    for (uint32_t patch = own_first; patch < patches; patch += stride) {
      finisher.load_bias(corner);
      const Tiles tiles{corner, warps_corner(patch + stride), patch + stride < patches};
      const bool is_last = patch + clusters() >= patches;
      if (takes_turns && patch != first_patch()) {
        cursor.skip(steps / STAGES, steps % STAGES);
        own_turn.arrive_and_wait();
      }
      if (patch == own_first && finisher.has_c()) {
        // The first operands are more urgent.
        if (patch == first_patch()) shared.barriers.full[0].wait(0);
        finisher.request_first_c(corner);
      }
      kit::Fragment<WIDTH> sums[halves];
      cursor.multiply(sums, first_row, steps, [&](int step) {
        if (takes_turns && step == steps - 1 && !is_last) other_turn.arrive();
      });
      if (is_last) next.start_if_brief(finisher.pieces);
      finisher.finish(sums, tiles);
      corner = tiles.next;
    }
    finisher.end();
  }

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;  // With at most two sharers.
  kit::TileOrder order;
  uint32_t patches;
  int steps;
  Output output;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  run(product);
}
