// The order of a dense layer's tiles, which spreads the last wave over the SMs that it leaves idle.
//
// That wave's jobs are cut into pieces along their rows. A piece is just a lower tile, so nothing
// has to be added up afterwards. dense.py makes the members.
#pragma once

#include "common/tile_order.cuh"
#include "products/persistent/tiles.cuh"

namespace persistent {

struct DenseTiles {
  __device__ bool reads_memory() const { return false; }

  template <class Visit>
  __device__ void for_each(Cluster cluster, Visit visit) const {
#pragma unroll 1
    for (uint32_t turn = cluster.first_job(); turn < turns; turn += cluster.job_stride()) {
      uint32_t job = turn;
      int begin = 0, end = tile_rows;  // Among the job's rows.
      if (turn >= whole_jobs) {
        const auto [later, piece] = pieces.divide(turn - whole_jobs);
        job = whole_jobs + later;
        begin = piece * piece_rows;
        end = min(begin + piece_rows, end);
      }
      const auto position = jobs[job];
      const int top = position.row * tile_rows, column = position.column * cluster.pair;
      const Tile tile{.first_row = top + begin,
                      .rows = min(end, rows - top) - begin,
                      .column_tile = column + cluster.place_in_pair(),
                      .terms = terms};
      if (tile.exists()) visit(tile);
    }
  }

  kit::TileOrder jobs;
  uint32_t whole_jobs, turns;     // A turn is a whole job, or a piece of one.
  kit::Divisor<uint32_t> pieces;  // Of each job in the last wave.
  int rows, tile_rows, piece_rows, terms;
};

}  // namespace persistent
