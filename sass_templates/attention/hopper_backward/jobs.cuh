// The main pass's work, and its order.
//
// A job is one tile of keys, with the queries that see them. A stream is the jobs, one for each key
// tile, that meet the same queries: those of a key head, or a part of them if that makes too few
// jobs. A stream's jobs add to dq in the order of their keys, so each trails the one before it by
// the time that an addition takes. Tickets therefore go round a bundle of streams, and a job starts
// about that much later than the one that it would wait for, whose ticket is always lower.
#pragma once

#include "attention/shared/problem.cuh"
#include "common/divisor.cuh"

namespace attention {

// The tiles that a range touches.
template <int Size>
__device__ Range tiles_of(Range range) {
  const int first = unsigned(range.begin) / Size;
  return {first, range.size() == 0 ? first : int(unsigned(range.end + Size - 1) / Size)};
}

struct Job {
  __device__ bool exists() const { return batch >= 0; }
  __device__ bool has_steps() const { return tiles.size() > 0; }

  // Calls step(tile, head). Under a causal mask only the last queries are common to a stream's
  // jobs, so they all start there.
  template <class Step>
  __device__ void for_each_step(Step step) const {
    const Job job = *this;  // A step's barriers would have the compiler read it again.
#pragma unroll 1
    for (int tile = job.tiles.end - 1, head = job.heads.begin; tile >= job.tiles.begin;) {
      step(tile, head);
      if (++head == job.heads.end) head = job.heads.begin, --tile;
    }
  }

  int batch, kv_head, key_tile, part;
  Range heads, tiles;  // Of queries. There is at least one head.
};

// Numbers the tiles of all streams: by bundle, then by tile, then by stream.
struct Bundles {
  struct Place {
    uint32_t stream, tile;
  };

  __device__ Place operator[](uint32_t number) const {
    const auto [bundle, place] = bundle_tiles.divide(number);
    const auto [tile, member] = (bundle < whole_bundles ? streams : last_streams).divide(place);
    return {bundle * streams.value + member, tile};
  }

  uint32_t whole_bundles;
  kit::Divisor<uint32_t> bundle_tiles, streams, last_streams;  // The last bundle may be smaller.
};

template <int Queries, int Keys>
struct JobOrder {
  __device__ Job operator[](uint32_t ticket) const {
    if (ticket >= count) return {.batch = -1};
    auto [batch, key_tile] = bundles[ticket];
    const int head_part = head_parts.take_from(batch), tile_part = tile_parts.take_from(batch);
    const int kv_head = kv_heads.take_from(batch);

    const int first_head = kv_head * group + head_part * part_heads;
    const Range heads = {first_head, min(first_head + part_heads, (kv_head + 1) * group)};
    const int first_key = key_tile * Keys;
    const Range seen = tiles_of<Queries>(band.queries_of_any({first_key, first_key + Keys}));
    const int first_tile = max(seen.begin, tile_part * part_tiles);
    const Range tiles = {first_tile, max(first_tile, min(seen.end, (tile_part + 1) * part_tiles))};
    return {int(batch), kv_head, int(key_tile), int(tile_part * head_parts.value + head_part),
            heads,      tiles};
  }

  Band band;
  uint32_t count;
  Bundles bundles;
  kit::Divisor<uint32_t> head_parts, tile_parts, kv_heads;
  int group, part_heads, part_tiles;
};

}  // namespace attention
