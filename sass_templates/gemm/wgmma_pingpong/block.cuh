// What gemm.cu and stream_k.cu have in common: a block's shared memory, its start and its roles.
#pragma once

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

// The block's own tile of a patch, which is the tiles of one cluster.
template <class Product>
__device__ pipelined::Corner corner_of(const Product& product, uint32_t patch) {
  auto [matrix, row, column] = product.order[patch];
  const uint32_t sharing = product.pipeline.sharing;
  if (sharing == pipelined::shares_second) row = 2 * row + kit::cluster_rank();
  if (sharing == pipelined::shares_first) column = 2 * column + kit::cluster_rank();
  return {static_cast<int>(row * tile_rows), static_cast<int>(column * WIDTH),
          static_cast<int>(matrix)};
}

// Sets the block up. Then one thread runs product.load(), and two warpgroups product.consume().
template <class Product>
__device__ __forceinline__ void run(Product& product) {
  Shared& shared = kit::shared_memory<Shared>();
  const int warp = kit::warp_index();
  product.pipeline.initialize(shared.barriers, warp, takes_turns ? 4 : 8);
  if (warp >= 4 && kit::elect_one()) {
    if (warp == 4) product.output.d_map->prefetch();
    for (kit::Barrier& full : shared.slot_is_full[warp - 4]) full.initialize(1);
  }
  const pipelined::Corner first_corner = corner_of(product, product.first_patch());
  kit::publish_barriers();
  if (product.pipeline.sharers > 1) {
    kit::cluster_publish_barriers();
    kit::cluster_wait();
  }
  if (warp >= 4) {
    kit::grow_to_registers<WIDTH != 192 ? 232 : 240>();
    product.consume(shared, warp - 4);
  } else {
    kit::shrink_to_registers<WIDTH != 192 ? 40 : 24>();
    if (warp == 0 && kit::elect_one()) product.load(shared, first_corner);
  }
}
