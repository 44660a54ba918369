// Hopper's main loop: a persistent, warp-specialised product, computed as its transpose.
//
//   warp 0      loads each tile's stages by TMA
//   warp 1      walks the order, posts each tile to all warps, and stores finished chunks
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
// launch.py makes the arguments.
#pragma once

#include "products/persistent/consumer.cuh"

namespace persistent {

template <class Operands, class Order, class Consumer = TransposingConsumer<Operands>>
struct Product {
  using Stage = Operands::Stage;

  __device__ void load(Shared<Stage>& shared) const {
    StageRing<Stage> ring(shared.stages, shared.stage_barriers);
    bool is_first = true;
    for_each_posted(shared, [&](const Tile& tile) {
      if (kit::elect_one()) {
        if (is_first && !order.reads_memory()) {
          operands.prefetch(tile, tile.first_term + min(tile.terms, stage_count * Operands::depth));
        }
        if (is_first) kit::wait_for_previous_kernel();
        operands.load(ring, tile, cluster);
      }
      is_first = false;
      __syncwarp();
    });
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

  // Posts run two tiles ahead of stores, so that no other warp waits for the order's divisions.
  __device__ void post_and_store(Shared<Stage>& shared) const {
    kit::Ring to_post(shared.tiles, shared.tile_barriers), posted = to_post;
    kit::Ring ring(shared.chunks, shared.chunk_barriers);
    int unstored = 0;
    const auto post = [&](const Tile& tile, int most_unstored) {
      Tile& place = to_post.reserve();
      if (kit::lane_index() == 0) place = tile;
      to_post.publish();
#pragma unroll 1
      for (unstored += tile.exists(); unstored > most_unstored; --unstored) {
        const Tile oldest = share_of(posted.acquire(), cluster, Consumer::split_unit);
        posted.release();
        kit::wait_for_previous_kernel();
        output.prefetch_residual(oldest);
#pragma unroll 1
        for (int first = 0; first < oldest.rows; first += chunk_rows) {
          output.store(ring.acquire(), oldest, first, min(chunk_rows, oldest.rows - first));
          ring.release();
        }
      }
    };
    if (order.reads_memory()) kit::wait_for_previous_kernel();
    order.for_each(cluster, [&](const Tile& tile) { post(tile, 2); });
    post({}, 0);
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
      shared.tile_barriers.initialize(consumer_warps + 2 + 2 * copies);
      shared.exchange.full.initialize(1);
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
      if (blocks_per_sm == 1) kit::grow_to_registers<216>();
      Consumer(operands, output, cluster, shared, warp - 4).run();
    } else {
      if (blocks_per_sm == 1) kit::shrink_to_registers<72>();
      if (warp == 0) load(shared);
      if (warp == 1) post_and_store(shared);
      if (warp >= 2 && copies) copy(shared, warp - 2);
    }
  }

  Operands operands;
  Order order;
  Cluster cluster;
  Output<Element> output;
};

}  // namespace persistent
