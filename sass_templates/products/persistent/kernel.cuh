// Hopper's main loop: a persistent, warp-specialised product, computed as its transpose.
//
//   warp 0      walks the order, posts each tile to the other warps, and loads its stages by TMA
//   warp 1      stores finished chunks of the output
//   warps 2, 3  copy with cp.async what TMA cannot: gathered rows, and scales
//   warps 4-11  two warpgroups of consumers: 64 rows of the weights each, by the tile's rows
//
// The rows are wgmma's n, so each tile runs the narrowest instruction that covers its own.
//
// An `Operands` says what a stage holds and how it is multiplied. plain.cuh is the simplest:
//   Stage, depth                          a stage, and how many terms of the sum it holds
//   copies()                              whether warps 2 and 3 have work
//   prefetch_maps(), prefetch(tile, end)  one thread, before the previous kernel has finished
//   load(ring, tile, cluster)             one thread claims and fills each of the tile's stages
//   copy(ring, tile, warp)                warps 2 and 3 reserve each, copy, and publish_copies()
//   multiply<Width>(stages, steps, warp, meanwhile)
//       returns a consumer's sums, and calls meanwhile(step) while the tensor cores work
//
// launch.py sets the macros below, and makes the arguments.
#pragma once

#include "products/persistent/output.cuh"
#include "products/persistent/split.cuh"

namespace persistent {

using Element = ELEMENT;                // Of the output.
constexpr int most_rows = ROWS;         // Of a tile.
constexpr int width_step = WIDTH_STEP;  // There is a loop for each multiple of this.
constexpr int stage_count = STAGES, chunk_stages = CHUNK_STAGES, split_slots = SPLIT_SLOTS;
constexpr int blocks_per_sm = BLOCKS_PER_SM, threads = 384, copying_threads = 64;

constexpr int chunk_rows = most_rows < 64 ? most_rows : 64, chunks = most_rows / chunk_rows;
static_assert(most_rows % chunk_rows == 0 && most_rows % width_step == 0);

template <class Stage>
using StageRing = kit::Ring<Stage, stage_count>;

template <class Stage>
struct Shared {
  Stage stages[stage_count];
  Chunk<Element, most_rows> chunks[chunk_stages];
  Exchange<split_slots> exchange;
  Tile tiles[4];
  kit::RingBarriers<stage_count> stage_barriers;
  kit::RingBarriers<chunk_stages> chunk_barriers;
  kit::RingBarriers<4> tile_barriers;
};

// A consumer warp's two places in the ring: it may acquire a stage before it releases the last.
template <class Stage>
class StageReader {
 public:
  __device__ StageReader(Shared<Stage>& shared, Cluster cluster)
      : next_(shared.stages, shared.stage_barriers), oldest_(next_), pair_(cluster.pair) {}

  __device__ Stage& acquire() {
    Stage& stage = next_.acquire();
    next_.skip(1);
    return stage;
  }

  __device__ void release() { oldest_.release(pair_); }

 private:
  StageRing<Stage> next_, oldest_;
  const int pair_;
};

// A loop that accumulates on the tensor cores returns its sums through this copy, which ptxas
// removes. Without it, the loops of all widths share variables, and ptxas serialises their wgmmas.
template <int Width>
__device__ kit::Fragment<Width> detached(const kit::Fragment<Width>& sums) {
  kit::Fragment<Width> copy;
#pragma unroll
  for (int i = 0; i < sums.size; ++i)
    asm volatile("mov.f32 %0, %1;" : "=f"(copy[i]) : "f"(sums[i]));
  return copy;
}

// Every warp but the first learns its tiles through this.
template <class Stage, class Visit>
__device__ __forceinline__ void for_each_posted(Shared<Stage>& shared, Visit visit) {
  kit::Ring posts(shared.tiles, shared.tile_barriers);
#pragma unroll 1
  while (true) {
    const Tile tile = posts.acquire();
    posts.release();
    if (!__any_sync(~0U, tile.exists())) return;  // The vote shows the compiler that lanes agree.
    visit(tile);
  }
}

template <class Operands, class Order>
struct Product {
  using Stage = Operands::Stage;

  __device__ void load(Shared<Stage>& shared) const {
    kit::Ring posts(shared.tiles, shared.tile_barriers);
    StageRing<Stage> ring(shared.stages, shared.stage_barriers);
    const auto post = [&](const Tile& tile) {
      Tile& place = posts.reserve();
      if (kit::lane_index() == 0) place = tile;
      posts.publish();
    };
    bool has_waited = order.reads_memory();
    if (has_waited) kit::wait_for_previous_kernel();
    order.for_each(cluster, [&](const Tile& tile) {
      post(tile);
      if (kit::elect_one()) {
        if (!has_waited) {
          operands.prefetch(tile, tile.first_term + min(tile.terms, stage_count * Operands::depth));
          kit::wait_for_previous_kernel();
        }
        operands.load(ring, tile, cluster);
      }
      has_waited = true;
      __syncwarp();
    });
    post({});
    // What is left is bounded by the two rings, but stores by elements are too slow to count on.
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    if (output.is_aligned) next.start_if_brief(stage_count);
    if (cluster.pair > 1 && kit::elect_one()) ring.drain();
  }

  __device__ void copy(Shared<Stage>& shared, int warp) const {
    StageRing<Stage> ring(shared.stages, shared.stage_barriers);
    kit::wait_for_previous_kernel();
    for_each_posted(shared, [&](const Tile& tile) { operands.copy(ring, tile, warp); });
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  __device__ void store(Shared<Stage>& shared) const {
    kit::Ring ring(shared.chunks, shared.chunk_barriers);
    kit::wait_for_previous_kernel();
    for_each_posted(shared, [&](const Tile& whole) {
      const Tile tile = share_of(whole, cluster);
      output.prefetch_residual(tile);
#pragma unroll 1
      for (int first = 0; first < tile.rows; first += chunk_rows) {
        output.store(ring.acquire(), tile, first, min(chunk_rows, tile.rows - first));
        ring.release();
      }
    });
  }

  template <int Width = most_rows, class Meanwhile>
  __device__ __forceinline__ void multiply(kit::Fragment<most_rows>& sums,
                                           StageReader<Stage>& stages, int rows, int steps,
                                           int warp, Meanwhile meanwhile) const {
    if constexpr (Width > width_step) {
      if (rows <= Width - width_step) {
        return multiply<Width - width_step>(sums, stages, rows, steps, warp, meanwhile);
      }
    }
    const auto narrow = operands.template multiply<Width>(stages, steps, warp, meanwhile);
#pragma unroll
    for (int i = 0; i < narrow.size; ++i) sums[i] = narrow[i];
  }

  __device__ __forceinline__ void consume(Shared<Stage>& shared, int warp) const {
    using Packed = kit::Operand<Element, chunk_rows>;
    StageReader<Stage> stages(shared, cluster);
    kit::Ring ring(shared.chunks, shared.chunk_barriers);
    const auto send = [&](const Packed& packed) {
      transpose_into(ring.reserve(), packed, warp, output.epilogue.weights.is_gated);
      ring.publish();
    };
    // Chunks that the ring has no room for stay in registers until the next tile is under way.
    constexpr int most_held = chunks - chunk_stages, sending_step = 3;
    Packed held[most_held + 1];
    int held_count = 0;
    const auto send_held = [&] {
#pragma unroll
      for (int i = 0; i < most_held; ++i) {
        if (i < held_count) send(held[i]);
      }
      held_count = 0;
    };

    kit::wait_for_previous_kernel();
    for_each_posted(
        shared, [&](const Tile& whole) __attribute__((always_inline)) {
          const int first_place = whole.first_place() + 16 * warp;
          const auto biases = output.epilogue.bias_of(whole.group, first_place);
          const int rows = __shfl_sync(~0U, whole.rows, 0);
          const int steps =
              __shfl_sync(~0U, (whole.terms + Operands::depth - 1) / Operands::depth, 0);
          kit::Fragment<most_rows> sums;
          if (steps > 0) {
            multiply(sums, stages, rows, steps, warp, [&](int step) {
              if (step == sending_step) send_held();
            });
          } else {
            // Plain zeros would be hoisted above the branch, where every tile pays for them.
            sums.for_each([](float& sum, int, int) {
              asm volatile("mov.f32 %0, 0.0;" : "=f"(sum));
            });
          }
          send_held();
          if (cluster.parts > 1) shared.exchange.add_parts(sums, whole, cluster, warp);

          const Tile tile = share_of(whole, cluster);
          const int own_rows = __shfl_sync(~0U, tile.rows, 0);
#pragma unroll
          for (int chunk = 0; chunk < chunks; ++chunk) {
            if (chunk * chunk_rows >= own_rows) break;
            kit::Fragment<chunk_rows> values;
#pragma unroll
            for (int i = 0; i < values.size; ++i) values[i] = sums[chunk * values.size + i];
            output.epilogue.finish(values, biases, first_place, tile.first_row + chunk * chunk_rows,
                                   own_rows - chunk * chunk_rows);
            const Packed packed = kit::as_operand<Element>(values);
            if (chunk < chunk_stages) {
              send(packed);
            } else {
              held[chunk - chunk_stages] = packed;
              ++held_count;
            }
          }
        });
    send_held();
  }

  // The whole kernel, which has __launch_bounds__(threads, blocks_per_sm).
  __device__ __forceinline__ void run() const {
    Shared<Stage>& shared = kit::shared_memory<Shared<Stage>>();
    static_assert(sizeof shared <= SHARED_BYTES);
    const int warp = kit::warp_index();
    const bool copies = operands.copies();
    if (threadIdx.x == 0) {
      shared.stage_barriers.initialize(consumer_warps * cluster.pair, 1 + copies * copying_threads);
    } else if (threadIdx.x == 32) {
      shared.chunk_barriers.initialize(1, consumer_warps);
      shared.tile_barriers.initialize(consumer_warps + 1 + 2 * copies);
      shared.exchange.initialize();
    } else if (threadIdx.x == 64) {
      operands.prefetch_maps();
      if (output.is_aligned) output.map->prefetch();
    }
    kit::publish_barriers();
    if (cluster.size() > 1) {
      kit::cluster_publish_barriers();
      kit::cluster_wait();
    }

    if (warp >= 4) {
      if (blocks_per_sm == 1) kit::grow_to_registers<224>();
      consume(shared, warp - 4);
    } else {
      if (blocks_per_sm == 1) kit::shrink_to_registers<56>();
      if (warp == 0) load(shared);
      if (warp == 1) store(shared);
      if (warp >= 2 && copies) copy(shared, warp - 2);
    }
  }

  Operands operands;
  Order order;
  Cluster cluster;
  Output<Element> output;
};

}  // namespace persistent
