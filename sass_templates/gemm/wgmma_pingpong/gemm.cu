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

#include "common/cluster.cuh"
#include "common/dependent.cuh"
#include "common/tile_order.cuh"
#include "gemm/wgmma_pingpong/finisher.cuh"

using Cursor = pipelined::Cursor<ELEMENT, WIDTH>;
using WarpSlots = Slots<ELEMENT, SLOTS>;
constexpr int tile_rows = 128, threads = 3 * kit::warpgroup_size;
constexpr bool takes_turns = WIDTH < 256;
constexpr int halves = takes_turns ? 2 : 1;  // Of a tile, for one warpgroup.

struct Shared {
  alignas(1024) unsigned char ring[STAGES * (tile_rows + WIDTH) * pipelined::step_bytes];
  WarpSlots::Slot slots[8][SLOTS];
  pipelined::Barriers barriers;
  kit::Barrier slot_is_full[8][SLOTS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Product {
  // A cluster's tiles make a patch, and the order deals the patches to the clusters in turn.
  __device__ uint32_t first_patch() const { return blockIdx.x >> (pipeline.sharers - 1); }
  __device__ uint32_t clusters() const { return gridDim.x >> (pipeline.sharers - 1); }

  __device__ pipelined::Corner corner_of(uint32_t patch) const {
    auto [matrix, row, column] = order[patch];
    if (pipeline.sharing == pipelined::shares_second) row = 2 * row + kit::cluster_rank();
    if (pipeline.sharing == pipelined::shares_first) column = 2 * column + kit::cluster_rank();
    return {static_cast<int>(row * tile_rows), static_cast<int>(column * WIDTH),
            static_cast<int>(matrix)};
  }

  __device__ void load(Shared& shared, pipelined::Corner corner) const {
    kit::wait_for_previous_kernel();
    Cursor cursor(pipeline, shared.barriers, shared.ring);
#pragma unroll 1
    for (uint32_t patch = first_patch(); patch < patches; corner = corner_of(patch += clusters())) {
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
      pipelined::Corner corner = corner_of(patch);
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

  __device__ __forceinline__ void run() {
    Shared& shared = kit::shared_memory<Shared>();
    const int warp = kit::warp_index();
    pipeline.initialize(shared.barriers, warp, takes_turns ? 4 : 8);
    if (warp >= 4 && kit::elect_one()) {
      if (warp == 4) output.d_map->prefetch();
      for (kit::Barrier& full : shared.slot_is_full[warp - 4]) full.initialize(1);
    }
    const pipelined::Corner first_corner = corner_of(first_patch());
    kit::publish_barriers();
    if (pipeline.sharers > 1) {
      kit::cluster_publish_barriers();
      kit::cluster_wait();
    }
    if (warp >= 4) {
      kit::grow_to_registers<WIDTH != 192 ? 232 : 240>();
      consume(shared, warp - 4);
    } else {
      kit::shrink_to_registers<WIDTH != 192 ? 40 : 24>();
      if (warp == 0 && kit::elect_one()) load(shared, first_corner);
    }
  }

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;  // With at most two sharers.
  kit::TileOrder order;
  uint32_t patches;
  int steps;
  Output output;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  product.run();
}
