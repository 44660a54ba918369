// Split-k inside a cluster. Each block adds up all the parts of some of the tile's rows, in the
// order of the parts, and goes on as if those rows were its tile. A cluster has only one job.
#pragma once

#include "common/cluster.cuh"
#include "products/persistent/tiles.cuh"

namespace persistent {

// How many rows each block finishes, if they are dealt in multiples of `unit`.
__device__ inline int rows_for_each(const Tile& tile, Cluster cluster, uint32_t unit) {
  return cluster.blocks.divide((tile.rows - 1) / unit + cluster.parts).quotient * unit;
}

// The rows that this block finishes. There may be none.
__device__ inline Tile share_of(Tile tile, Cluster cluster, int unit) {
  if (cluster.parts == 1) return tile;
  const int rows = rows_for_each(tile, cluster, unit), first = cluster.part() * rows;
  tile.first_row += first;
  tile.rows = min(rows, tile.rows - first);
  return tile;
}

// For a transposed product. Rows are exchanged in eights, of which a thread holds four sums, and
// there is a slot for each part of each eight that the block finishes.
template <int Slots>
struct Exchange {
  static constexpr int threads = 32 * consumer_warps;

  // All consumers call it. The first rows of `sums` become those of share_of(tile).
  template <int Rows>
  __device__ void add_parts(kit::Fragment<Rows>& sums, const Tile& tile, Cluster cluster,
                            int warp) {
    const int thread = 32 * warp + kit::lane_index(), each = rows_for_each(tile, cluster, 8) / 8;
    const int own = (max(share_of(tile, cluster, 8).rows, 0) + 7) / 8;
    if (thread == 0) full.arrive_expecting(cluster.parts * own * sizeof slots[0]);
    int rank = 0, eight = 0;
#pragma unroll
    for (int i = 0; i < sums.size; i += 4) {
      if (2 * i >= tile.rows) break;
      kit::send_to_block(rank, slots[cluster.part() * each + eight][thread],
                         float4{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}, full);
      if (++eight == each) eight = 0, ++rank;
    }
    full.wait(0);
#pragma unroll
    for (int i = 0; i < sums.size / 2; i += 4) {
      if (i / 4 >= own) break;
      float4 sum = slots[i / 4][thread];
#pragma unroll 1
      for (int part = 1; part < cluster.parts; ++part) {
        const float4 more = slots[part * each + i / 4][thread];
        sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
      }
      sums[i] = sum.x, sums[i + 1] = sum.y, sums[i + 2] = sum.z, sums[i + 3] = sum.w;
    }
  }

  float4 slots[Slots][threads];
  kit::Barrier full;
};

// A kernel without slots does not split k, or finds its own room.
template <>
struct Exchange<0> {
  template <int Rows>
  __device__ void add_parts(kit::Fragment<Rows>&, const Tile&, Cluster, int) {}

  kit::Barrier full;
};

}  // namespace persistent
