// Any pass of a channels-first convolution, with every tensor where it lies:
//
//     result[row, column] = sum over terms of A[row, term] * B[column, term]
//
// A is the tensor under the window. Its rows are pixels and its terms taps, or in the filter
// gradient the other way round. TMA cannot shift a row by one pixel, or address a plane of 49, but
// wgmma takes A from registers. So the planes are copied to shared memory as they are, and each
// lane picks its own elements from there. B is contiguous along the terms, and the result along
// the rows.
//
//   warps 0-2   fill the stages, in turn                                      88 registers
//   warp 3      describes each tile in a table
//   warps 4-11  two warpgroups of consumers, each with half of a tile's rows  208 registers
#include "common/dependent.cuh"
#include "conv/channels_first/multiply.cuh"
#include "conv/channels_first/sources.cuh"

namespace channels_first {

struct Product {
  // With more warps than stages, one could run two phases ahead of a barrier.
  __device__ __forceinline__ void fill(Shared& shared, int warp) const {
    const int fillers = min(ring.stages, 3);
    if (warp >= fillers) return;
    StageCursor stages(shared, ring);
    stages.advance(warp);
    int step = warp;
    for_each_tile(
        layer, jobs, [&](const auto& tile, bool) __attribute__((always_inline)) {
          const int steps = (tile.turns() + 1) / 2;
#pragma unroll 1
          for (; step < steps; step += fillers) {
            sources.fill(stages, tile, step);
            stages.advance(fillers);
          }
          step -= steps;
        });
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  __device__ __forceinline__ void describe(Shared& shared) const {
    kit::Ring tables(shared.tables, shared.table_barriers);
    for_each_tile(
        layer, jobs, [&](const auto& tile, bool is_last) __attribute__((always_inline)) {
          results.describe(tables.reserve(), tile, is_last);
          tables.publish();
        });
  }

  __device__ __forceinline__ void consume(Shared& shared, int warp, kit::NextKernel next) const {
    kit::Ring tables(shared.tables, shared.table_barriers);
    StageCursor stages(shared, ring);
#pragma unroll 1
    for (bool is_last = false; !is_last;) {
      const Table& table = tables.acquire();
      Sums sums[blocks];
      multiply(sums, table, stages, kit::shared_address(&shared.zero), warp, sources.type,
               sources.box_bytes == 0);
      is_last = uniform(table.is_last) != 0;
      if (is_last && results.is_simple()) next.start_if_brief(0);
      results.store(sums, table, shared.chunks[warp / 4], warp);
      __syncwarp();
      tables.release();
    }
  }

  __device__ __forceinline__ void run() const {
    Shared& shared = kit::shared_memory<Shared>();
    static_assert(sizeof shared <= SHARED_BYTES);
    if (threadIdx.x == 0) {
      shared.stage_barriers.initialize(consumer_warps, Sources::arrivals);
    } else if (threadIdx.x == 32) {
      shared.table_barriers.initialize(consumer_warps);
      shared.zero = 0;
      if (sources.box_bytes != 0) sources.map->prefetch();
    }
    kit::publish_barriers();
    const kit::NextKernel next = kit::wait_for_previous_kernel();

    if (const int warp = kit::warp_index(); warp >= 4) {
      kit::grow_to_registers<208>();
      consume(shared, warp - 4, next);
    } else {
      kit::shrink_to_registers<88>();
      warp < 3 ? fill(shared, warp) : describe(shared);
    }
  }

  Layer layer;
  Jobs jobs;
  Sources sources;
  Results results;
  RingShape ring;
};

}  // namespace channels_first

__global__ __launch_bounds__(THREADS, 1) void KERNEL(KERNEL_PARAMETERS) {
  const channels_first::Product product = KERNEL_ARGUMENTS;
  product.run();
}
