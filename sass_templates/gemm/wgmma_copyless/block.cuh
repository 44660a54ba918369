// One block of a product that reads A and B where they lie: one tile, or one part of its sum.
//
// The *first* operand is wgmma's m. It passes through the consumers' registers, so they can fetch
// its elements from anywhere in a stage, and convert them. The *second* is wgmma's n, and is read
// from shared memory. Either may be A. A *row* of an operand has one m or n, and all of k.
//
//   warps 0-7   two warpgroups of consumers: 64 rows of the first, by the tile's rows of the second
//   warps 8-11  producers
//
// Shared memory: the stages, whose place the finished sums then take, and the slots of split-K.
//
// An `Operands` says what is loaded and how it is multiplied:
//   Rings                                        its shared memory: `stages`, and barriers
//   row_of(warp, half)                           a lane's two rows of the first operand
//   initialize(rings, cluster), prefetch_maps()  one thread calls each
//   produce(rings, job, cluster, warp, start)
//       works out its addresses while the barriers are being initialised, and then calls start().
//       That returns a function, which one thread calls after the last load
//   multiply<Width, IsKMajor>(rings, job, cluster, warp)
//       returns a consumer's sums
//
// family.py makes the arguments and sets the macros.
#pragma once

#include "common/dependent.cuh"
#include "common/wgmma.cuh"
#include "gemm/wgmma_copyless/output.cuh"
#include "products/loops/sums.cuh"
#include "products/persistent/split.cuh"

namespace copyless {

using persistent::Cluster;
using persistent::consumer_warps;

constexpr int first_rows = 128, most_rows = ROWS, depth = 64;
constexpr int producer_warps = 4, threads = 32 * (consumer_warps + producer_warps);
constexpr int least_width = LEAST_WIDTH, width_step = 32;  // There is a loop for each width.

__device__ inline void wait_for_consumers() {
  kit::NamedBarrier{1, 32 * consumer_warps}.arrive_and_wait();
}

struct Job {
  int matrix;
  int first_row;         // Of the first operand.
  int second_row, rows;  // Of the second, whose rows are a period apart. There may be none.
  int first_step, steps;
};

// The grid's x counts tiles of the first operand, y tiles of the second, and z parts and matrices.
struct Jobs {
  __device__ Job own(Cluster cluster) const {
    const int phase = blockIdx.y & (period() - 1), part = cluster.part();
    const int row = phase + (blockIdx.y - phase) * tile_rows;
    return {.matrix = static_cast<int>(blockIdx.z >> parts_log),
            .first_row = static_cast<int>(blockIdx.x) * first_rows,
            .second_row = row,
            .rows = min(tile_rows, (second_extent - row + period() - 1) >> period_log),
            .first_step = part * part_steps + min(part, longer_parts),
            .steps = part_steps + (part < longer_parts)};
  }

  __device__ int period() const { return 1 << period_log; }

  int first_extent, second_extent;
  int tile_rows, period_log;
  int parts_log, part_steps, longer_parts;
};

template <class Operands>
struct Product {
  using Sums = kit::Fragment<most_rows>;
  struct Shared {
    Operands::Rings rings;
    persistent::Exchange<SPLIT_SLOTS> exchange;
  };

  // Runs the narrowest loop that covers the tile.
  template <int Width>
  __device__ __forceinline__ void multiply(Sums& sums, Shared& shared, const Job& job,
                                           int warp) const {
    if constexpr (Width > least_width) {
      if (job.rows <= Width - width_step)
        return multiply<Width - width_step>(sums, shared, job, warp);
    }
    const auto keep = [&](const kit::Fragment<Width>& narrow) {
#pragma unroll
      for (int i = 0; i < narrow.size; ++i) sums[i] = narrow[i];
    };
    if (operands.second.is_k_major) {
      keep(operands.template multiply<Width, true>(shared.rings, job, cluster, warp));
    } else {
      keep(operands.template multiply<Width, false>(shared.rings, job, cluster, warp));
    }
  }

  __device__ __forceinline__ void consume(Shared& shared, const Job& job, int warp) {
    Sums sums;
    multiply<most_rows>(sums, shared, job, warp);
    output.epilogue.read_scalars(true);
    if (output.epilogue.alpha == 0) loops::clear(sums);  // Even if A or B has a NaN.
    const persistent::Tile tile{.rows = job.rows};
    if (cluster.parts > 1) shared.exchange.add_parts(sums, tile, cluster, warp);
    const persistent::Tile share = persistent::share_of(tile, cluster, 8);

    static_assert(Band::of_second(most_rows) <= sizeof shared.rings.stages);
    const Band band{kit::shared_address(&shared.rings.stages)};
    wait_for_consumers();  // The band takes the stages' place.
    band.write(sums, {Operands::row_of(warp, 0), Operands::row_of(warp, 1)}, share.rows);
    wait_for_consumers();
    const Span first{job.first_row, 1, min(first_rows, jobs.first_extent - job.first_row)};
    const Span second{job.second_row + share.first_row * jobs.period(), jobs.period(), share.rows};
    output.finish(band, job.matrix, first, second, warp);
  }

  // The whole kernel, which has __launch_bounds__(threads, 1).
  __device__ __forceinline__ void run() {
    Shared& shared = kit::shared_memory<Shared>();
    static_assert(sizeof shared <= SHARED_BYTES);
    const Job job = jobs.own(cluster);
    if (job.rows <= 0) return;  // So does all of the cluster.
    const int warp = kit::warp_index();
    if (warp < consumer_warps) {
      if (threadIdx.x == 0) Operands::initialize(shared.rings, cluster);
      if (threadIdx.x == 32) shared.exchange.full.initialize(1);
      if (threadIdx.x == 64) operands.prefetch_maps();
      meet();
      kit::grow_to_registers<224>();
      kit::wait_for_previous_kernel();
      consume(shared, job, warp);
    } else {
      kit::shrink_to_registers<56>();
      operands.produce(shared.rings, job, cluster, warp - consumer_warps, [&] {
        meet();
        return [&, next = kit::wait_for_previous_kernel()] {
          output.epilogue.read_scalars(true);
          // The general epilogue makes too many trips to memory.
          if (output.epilogue.is_simple()) next.start_if_brief(STAGES);
        };
      });
    }
  }

  // Each role calls it once. From then on, the barriers of all the cluster's blocks are ready.
  __device__ void meet() const {
    __syncwarp();
    kit::publish_barriers();
    if (cluster.size() == 1) return;
    kit::cluster_publish_barriers();
    kit::cluster_wait();
  }

  Operands operands;
  Jobs jobs;
  Cluster cluster;
  Output output;
};

// The second operand's share of a stage: swizzled lines of 64 elements. If it is k-major a line is
// a row, and otherwise each 64 lines are a panel of 64 rows.
template <class T>
using SecondTile = kit::SharedTile<T, most_rows, depth>;

// From the term `first` on, a multiple of 16.
template <bool IsKMajor, class T>
__device__ auto as_factor(const SecondTile<T>& tile, int first = 0) {
  if constexpr (IsKMajor) {
    auto factor = kit::rows_of(tile);
    factor.start += first / 8;
    return factor;
  } else {
    auto factor =
        kit::columns_of(reinterpret_cast<const kit::SharedTile<T, depth, most_rows>&>(tile));
    factor.start += first * 8;
    return factor;
  }
}

}  // namespace copyless
