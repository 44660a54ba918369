// The order in which a persistent block takes tiles of queries.
//
// Jobs are numbered along the queries, then the heads, then the batch, and blocks take them in
// turn. So the blocks that run together share keys and values in L2. A job is one tile; or, under a
// causal mask, a long tile and its short mirror image, which makes all jobs about equally long.
#pragma once

#include "attention/shared/problem.cuh"
#include "common/divisor.cuh"

namespace attention {

struct Tile {
  __device__ bool exists() const { return first_block >= 0; }

  int batch, head, first_query;
  // The first keys of the blocks to visit. A tile that sees no key still visits one, masked.
  int first_block = -1, last_block;
};

template <int Queries, int Keys>
struct TileOrder {
  // The block's next tile, if it has one. `number` counts its tiles, from 0.
  __device__ Tile next(int& number) const {
    uint32_t job = blockIdx.x + (number >> is_paired) * gridDim.x;
    if (job >= jobs) return {};
    const int from_start = static_cast<int>(head_jobs.take_from(job));
    const int from_end = head_tiles - 1 - from_start;
    const int first_query = ((number & is_paired) != 0 ? from_start : from_end) * Queries;
    number +=
        from_start == from_end ? 1 + is_paired : 1;  // The middle tile is its own mirror image.
    const int head = static_cast<int>(heads.take_from(job));
    const Range keys = band.keys_of_any({first_query, first_query + Queries});
    const int last_block = keys.begin + max(keys.size() - 1, 0) / Keys * Keys;
    return {static_cast<int>(job), head, first_query, keys.begin, last_block};
  }

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    int number = 0;
#pragma unroll 1
    for (Tile tile = next(number); tile.exists(); tile = next(number)) visit(tile);
  }

  // Whether any query is kept from a key that exists.
  __device__ bool hides_keys() const {
    return band.lowest > 1 - band.q_len || band.highest < band.kv_len - 1;
  }

  Band band;
  uint32_t jobs;
  kit::Divisor<uint32_t> head_jobs, heads;
  int head_tiles, is_paired;
};

}  // namespace attention
