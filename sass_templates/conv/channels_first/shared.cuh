// What the producers hand to the consumers: a ring of tables, one for each tile, and one of stages.
// These say everything, so the consumers know nothing of the layer or the pass.
#pragma once

#include "common/async_copy.cuh"
#include "common/wgmma.cuh"
#include "conv/channels_first/place.cuh"

namespace channels_first {

constexpr int tile_rows = ROWS, tile_columns = COLUMNS, most_stages = MOST_STAGES;
constexpr int consumer_warps = 8;
// A warpgroup of consumers has half of a tile's rows, in blocks of 64.
constexpr int group_rows = tile_rows / 2, blocks = group_rows / 64;
constexpr int chunk_columns = 2048 / group_rows < tile_columns ? 2048 / group_rows : tile_columns;

// A value that all lanes have, in a form that lets the compiler keep it in a uniform register.
__device__ inline int uniform(int value) { return __shfl_sync(~0U, value, 0); }

// Sums on their way out. The padding spreads a fragment's columns over the banks.
using Chunk = float[chunk_columns][group_rows + 4];

// A sum belongs at its row's offset in the result plus its column's. Either is negative if it does
// not exist.
struct alignas(16) Table {
  struct alignas(8) Column {
    int offset;
    float bias;
  };

  int row_offsets[tile_rows];
  Column columns[tile_columns];
  Place rows[tile_rows];
  int turns;  // Halves of a step.
  int column_count, is_last;
};

// One step of the sum. The patch follows it, and has a size that depends on the layer.
struct Stage {
  // A lane finds the terms of its four words of a turn side by side.
  __device__ Place& place_of(int term) {
    const int word = term / word_terms;
    return terms[word / 16][word % 4][word % 16 / 4 * word_terms + term % word_terms];
  }
  __device__ uint32_t patch() const { return kit::shared_address(terms) + sizeof terms; }

  kit::SharedTile<Element, tile_columns, depth> dense;
  Place terms[2][4][4 * word_terms];
};

struct Shared {
  alignas(1024) unsigned char stages[RING_BYTES];
  Chunk chunks[2];
  Table tables[3];
  kit::RingBarriers<3> table_barriers;
  kit::RingBarriers<most_stages> stage_barriers;
  uint32_t zero;  // It must lie above every patch: see address_of().
};

struct RingShape {
  uint32_t stages, stage_bytes;
};

// A thread's position in the ring of stages. kit::Ring would need its shape to be a constant.
class StageCursor {
 public:
  __device__ StageCursor(Shared& shared, const RingShape& shape) : shared_(shared), shape_(shape) {}

  __device__ Stage& wait_until_empty() const { return wait(empty(index_), parity_ ^ 1); }
  __device__ Stage& acquire() const { return wait(full(), parity_); }
  __device__ kit::Barrier& full() const { return shared_.stage_barriers.full[index_]; }

  __device__ void release(uint32_t index, bool is_due) const {
    if (is_due && kit::elect_one()) empty(index).arrive();
  }

  // By at most the number of stages. Returns the index of the stage that it leaves.
  __device__ uint32_t advance(int count = 1) {
    const uint32_t left = index_;
    if ((index_ += count) < shape_.stages) return left;
    index_ -= shape_.stages;
    parity_ ^= 1;
    return left;
  }

 private:
  __device__ kit::Barrier& empty(uint32_t index) const {
    return shared_.stage_barriers.empty[index];
  }

  __device__ Stage& wait(kit::Barrier& barrier, uint32_t parity) const {
    barrier.wait(parity);
    return *reinterpret_cast<Stage*>(shared_.stages + index_ * shape_.stage_bytes);
  }

  Shared& shared_;
  const RingShape& shape_;
  uint32_t index_ = 0, parity_ = 0;
};

}  // namespace channels_first
