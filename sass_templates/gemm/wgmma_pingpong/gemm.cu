// A persistent product whose two consumer warpgroups take alternate tiles, of 128 rows by WIDTH.
// Only one multiplies at a time, and the other runs its whole epilogue meanwhile.
//
//   warpgroup 0   one thread loads with TMA
//   warpgroup 1   | tile 0 multiply | tile 0 epilogue | tile 2 multiply |
//   warpgroup 2                     | tile 1 multiply | tile 1 epilogue |
//
// Shared memory: the barriers, the ring of stages, and a chunk of sums for each consumer warp.
// Registers: a consumer has WIDTH sums.

#include "common/cluster.cuh"
#include "common/dependent.cuh"
#include "common/tile_order.cuh"
#include "gemm/wgmma_pingpong/finisher.cuh"

using Cursor = pipelined::Cursor<ELEMENT, WIDTH>;
constexpr int tile_rows = 128, threads = 3 * kit::warpgroup_size;

struct Shared {
  alignas(1024) unsigned char ring[STAGES * (tile_rows + WIDTH) * pipelined::step_bytes];
  Chunk chunks[8];
  pipelined::Barriers barriers;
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
#pragma unroll 1
    for (int step = 0; step < min(steps, 2); ++step) pipeline.prefetch(corner, step);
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
    finisher.read_scalars();
#pragma unroll 1
    for (uint32_t patch = first_patch() + group * clusters(); patch < patches;
         patch += 2 * clusters()) {
      pipelined::Corner corner = corner_of(patch);
      corner.first += warp % 4 * 16;
      const bool is_last = patch + clusters() >= patches;
      const auto warming = finisher.warming(corner, steps);
      if (patch != first_patch()) {
        cursor.skip(steps / STAGES, steps % STAGES);
        own_turn.arrive_and_wait();
      }
      kit::Fragment<WIDTH> sums[2];
      cursor.multiply(sums, 0, steps, [&](int step) {
        if (step == steps - 1 && !is_last) other_turn.arrive();
        warming(step);
      });
      if (is_last) next.start_if_brief(finisher.chunks);
      finisher.finish(sums, corner, shared.chunks[warp]);
    }
  }

  __device__ __forceinline__ void run() {
    Shared& shared = kit::shared_memory<Shared>();
    const int warp = kit::warp_index();
    pipeline.initialize(shared.barriers, warp, 4);
    const pipelined::Corner first_corner = corner_of(first_patch());
    kit::publish_barriers();
    if (pipeline.sharers > 1) {
      kit::cluster_publish_barriers();
      kit::cluster_wait();
    }
    if (warp >= 4) {
      kit::grow_to_registers<WIDTH <= 128 ? 232 : 240>();
      consume(shared, warp - 4);
    } else {
      kit::shrink_to_registers<WIDTH <= 128 ? 40 : 24>();
      if (warp == 0 && kit::elect_one()) load(shared, first_corner);
    }
  }

  pipelined::Pipeline<ELEMENT, WIDTH> pipeline;  // With at most two sharers.
  kit::TileOrder order;
  uint32_t patches;
  int steps;
  Finisher<ELEMENT, WIDTH> finisher;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product product = KERNEL_ARGUMENTS;
  product.run();
}
