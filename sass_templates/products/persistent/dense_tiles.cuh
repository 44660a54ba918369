// The order of a dense layer's tiles, which spreads the last wave over the SMs that it leaves idle.
//
// That wave's jobs are cut into pieces along their rows. A piece is just a lower tile, so nothing
// has to be added up afterwards. The first load waits for this arithmetic, so every divisor comes
// with its inverse. dense.py makes the members.
#pragma once

#include "products/persistent/tiles.cuh"

namespace persistent {

struct DenseTiles {
  static constexpr bool is_grouped = false;

  template <class Visit>
  __device__ void for_each(Cluster cluster, Visit visit) const {
    const int first_term = cluster.part() * part_terms;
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
      const auto [band, in_band] = band_jobs.divide(job);
      const kit::Divisor<uint32_t> height = band < whole_bands ? band_tiles : last_band_tiles;
      const auto [across, down] = height.divide(in_band);
      const int top = (band * band_tiles.value + down) * tile_rows, column = across * cluster.pair;
      const Tile tile{.first_row = top + begin,
                      .rows = min(end, rows - top) - begin,
                      .column_tile = column + cluster.place_in_pair(),
                      .first_term = first_term,
                      .terms = min(part_terms, terms - first_term)};
      if (tile.exists()) visit(tile);
    }
  }

  // Jobs run down bands of rows, so that those in flight share both operands in L2.
  kit::Divisor<uint32_t> band_jobs, band_tiles, last_band_tiles;  // The tiles of one column.
  uint32_t whole_bands;
  uint32_t whole_jobs, turns;     // A turn is a whole job, or a piece of one.
  kit::Divisor<uint32_t> pieces;  // Of each job in the last wave.
  int rows, tile_rows, piece_rows;
  int terms, part_terms;  // The second is a multiple of a stage's depth.
};

}  // namespace persistent
