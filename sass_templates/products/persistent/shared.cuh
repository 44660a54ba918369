// A kernel's geometry, and the three rings in its shared memory: of tiles, stages and chunks.
//
// Geometry.context() in launch.py sets the macros.
#pragma once

#include "products/loops/stages.cuh"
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

template <class Stage>
struct StageReader : loops::RingReader<Stage, stage_count> {
  __device__ StageReader(Shared<Stage>& shared, Cluster cluster)
      : loops::RingReader<Stage, stage_count>(shared.stages, shared.stage_barriers, cluster.pair) {}
};

// A value that all lanes have, in a form that lets the compiler keep it in a uniform register.
__device__ inline int uniform(int value) { return __shfl_sync(~0U, value, 0); }

// How a warp learns its tiles.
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

}  // namespace persistent
