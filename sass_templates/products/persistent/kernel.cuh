// Hopper's main loop: a persistent, warp-specialised product, computed as its transpose.
//
//   warp 0      loads each tile's stages by TMA
//   warp 1      walks the order, posts each tile to the others, and stores finished chunks
//   warps 2, 3  copy with cp.async what TMA cannot: gathered rows, and scales
//   warps 4-11  two warpgroups of consumers: 64 rows of the weights each, by the tile's rows
//
// The rows are wgmma's n, so each tile runs the narrowest instruction that covers its own.
//
// An `Operands` says what a stage holds and how it is multiplied. plain.cuh is the simplest:
//   Stage, depth                          a stage, and how many terms of the sum it holds
//   copies()                              whether warps 2 and 3 have work
//   prefetch_maps()                       one thread, before the previous kernel has finished
//   load(ring, tile, cluster)             one thread claims and fills each of the tile's stages
//   copy(ring, tile, warp)                warps 2 and 3 reserve each, copy, and publish_copies()
//   multiply<Width>(stages, steps, warp, meanwhile)
//       returns a consumer's sums, and calls meanwhile(step) while the tensor cores work
//
// launch.py makes the arguments.
#pragma once

#include "products/persistent/consumer.cuh"
#include "products/persistent/dense_tiles.cuh"

namespace persistent {

template <class Operands, class Order, class Consumer = TransposingConsumer<Operands>>
struct Product {
  using Stage = Operands::Stage;

  // A dense layer's order is so short that the warps that load need not wait for warp 1's posts.
  __device__ void load(Shared<Stage>& shared) const {
    StageRing<Stage> ring(shared.stages, shared.stage_barriers);
    const auto load_tile = [&](const Tile& tile) {
      kit::wait_for_previous_kernel();
      operands.load(ring, tile, cluster);
    };
    if constexpr (Order::is_grouped) {
      for_each_posted(shared, [&](const Tile& tile) {
        if (kit::elect_one()) load_tile(tile);
        __syncwarp();
      });
    } else {
      if (kit::elect_one()) order.for_each(cluster, load_tile);
      __syncwarp();
    }
    // What is left is bounded by the two rings, but stores by elements are too slow to count on.
    const kit::NextKernel next = kit::wait_for_previous_kernel();
    if (output.is_aligned) next.start_if_brief(stage_count);
    if (cluster.pair > 1 && kit::elect_one()) ring.drain();
  }

  __device__ void copy(Shared<Stage>& shared, int warp) const {
    StageRing<Stage> ring(shared.stages, shared.stage_barriers);
    kit::wait_for_previous_kernel();
    const auto copy_tile = [&](const Tile& tile) { operands.copy(ring, tile, warp); };
    if constexpr (Order::is_grouped) {
      for_each_posted(shared, copy_tile);
    } else {
      order.for_each(cluster, copy_tile);
    }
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
        if (output.is_direct) continue;
        // No consumer waits for the places of the block's last chunks.
        const bool is_last = !tile.exists() && unstored == 1;
        const int awaited_rows = oldest.rows - is_last * chunk_stages * chunk_rows;
#pragma unroll 1
        for (int first = 0; first < oldest.rows; first += chunk_rows) {
          output.store(ring.acquire(), oldest, first, min(chunk_rows, oldest.rows - first));
          if (first < awaited_rows) kit::wait_until_boxes_are_read();
          __syncwarp();
          ring.release();
        }
      }
    };
    if (output.is_aligned && !output.is_direct && kit::elect_one()) output.map->prefetch();
    if (Order::is_grouped) kit::wait_for_previous_kernel();
    order.for_each(cluster, [&](const Tile& tile) { post(tile, 2); });
    post({}, 0);
    kit::wait_until_boxes_are_read();
  }

  // One thread of each warp calls it, since a warp sets up only one barrier at a time.
  __device__ void initialize(Shared<Stage>& shared, uint32_t warp, bool copies) const {
    if (warp == 0) operands.prefetch_maps();
    const auto set_up = []<int Size>(kit::RingBarriers<Size>& ring, uint32_t place, int writers,
                                     int readers) {
      if (place >= Size) return;
      ring.full[place].initialize(writers);
      ring.empty[place].initialize(readers);
    };
#pragma unroll
    for (int first = 0; first < stage_count; first += threads / 32) {
      set_up(shared.stage_barriers, first + warp, 1 + copies * copying_threads,
             consumer_warps * cluster.pair);
    }
    set_up(shared.chunk_barriers, warp - 4, consumer_warps, 1);
    const int loading_warps = Order::is_grouped ? 1 + 2 * copies : 0;
    set_up(shared.tile_barriers, warp - 8, 1, consumer_warps + 1 + loading_warps);
    if (warp == 7) shared.exchange.full.initialize(1);
  }

  // The whole kernel, which has __launch_bounds__(threads, blocks_per_sm).
  __device__ __forceinline__ void run() const {
    Shared<Stage>& shared = kit::shared_memory<Shared<Stage>>();
    static_assert(sizeof shared <= SHARED_BYTES);
    const int warp = kit::warp_index();
    const bool copies = operands.copies();
    if (kit::elect_one()) initialize(shared, warp, copies);
    kit::publish_barriers();
    // Blocks that split k meet only when their consumers exchange sums.
    const bool is_cluster = cluster.size() > 1, waits_first = cluster.pair > 1 || warp >= 4;
    if (is_cluster) kit::cluster_publish_barriers();
    if (is_cluster && waits_first) kit::cluster_wait();

    if (warp >= 4) {
      if (blocks_per_sm == 1) kit::grow_to_registers<224>();
      return Consumer(operands, output, cluster, shared, warp - 4).run();
    }
    if (blocks_per_sm == 1) kit::shrink_to_registers<56>();
    if (warp == 0) {
      load(shared);
    } else if (warp == 1) {
      post_and_store(shared);
    } else if (copies) {
      copy(shared, warp - 2);
    }
    __syncwarp();
    if (is_cluster && !waits_first) kit::cluster_wait();
  }

  Operands operands;
  Order order;
  Cluster cluster;
  Output<Element> output;
};

}  // namespace persistent
