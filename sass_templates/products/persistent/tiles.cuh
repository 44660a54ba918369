// The orders in which a persistent block takes its tiles of the output.
//
// An order has for_each(cluster, visit), which a whole warp calls if it is grouped. Jobs are dealt
// to the clusters in turn, and a job is one tile for each block of a cluster. The orders here are,
// and read the groups' ends from memory. That of a dense layer is in dense_tiles.cuh.
#pragma once

#include "common/async_copy.cuh"
#include "common/barrier.cuh"
#include "common/divisor.cuh"
#include "products/layer/view.cuh"

namespace persistent {

// A tile multiplies this many rows of the weights: wgmma's 64 for each of two warpgroups.
constexpr int tile_weights = 128, consumer_warps = 8;
// The rows of the output are wgmma's n, and tiles are cut in multiples of this.
constexpr int row_unit = 16;

struct alignas(8) Tile {
  __device__ bool exists() const { return rows > 0; }
  __device__ int first_place() const { return column_tile * tile_weights; }  // Among the weights.
  __device__ int end_term() const { return first_term + terms; }

  int group;  // The expert, or -1 for rows that belong to none.
  int first_row, rows;
  int column_tile;
  int first_term, terms;  // Of the sum.
};

// The blocks of a cluster either take a pair of neighbouring column tiles, and share the loads of
// their rows, or take the parts of one tile's sum. So one of the two counts is 1.
struct Cluster {
  __device__ static Cluster of_one_block() { return {1, 1, {.value = 1, .inverse = INT32_MAX}}; }

  __device__ int size() const { return blocks.value; }
  __device__ int place_in_pair() const { return pair > 1 ? kit::cluster_rank() : 0; }
  __device__ int part() const { return parts > 1 ? kit::cluster_rank() : 0; }
  __device__ uint32_t first_job() const { return blocks.divide(blockIdx.x).quotient; }
  __device__ uint32_t job_stride() const { return blocks.divide(gridDim.x).quotient; }

  int pair, parts;
  kit::Divisor<uint32_t> blocks;  // Their product.
};

// How one matrix of the output is cut. Its rows are shared evenly among the fewest tiles that hold
// them. Jobs run down bands of rows, so that those in flight share both operands in L2.
struct Cutting {
  __device__ uint32_t row_tiles(int rows) const {
    return (rows + tile_rows - 1) / kit::fresh(tile_rows);
  }
  __device__ uint32_t jobs(int rows) const { return row_tiles(rows) * column_jobs; }

  // Fills in the rows and the column of a matrix's job.
  __device__ void place(Tile& tile, uint32_t job, int rows, Cluster cluster) const {
    const uint32_t tiles = row_tiles(rows), bands = (tiles + band - 1) / kit::fresh(band);
    const uint32_t even_band = (tiles + bands - 1) / bands;
    const uint32_t top = job / (even_band * column_jobs) * even_band;
    const uint32_t height = min(even_band, tiles - top), in_band = job - top * column_jobs;
    tile.column_tile = in_band / height * cluster.pair + cluster.place_in_pair();

    const uint32_t row_tile = top + in_band % height, units = (rows + row_unit - 1) / row_unit;
    const uint32_t each = units / tiles, taller = units % tiles;
    const int first = (row_tile * each + min(row_tile, taller)) * row_unit;
    tile.first_row += first;
    tile.rows = min(static_cast<int>(each + (row_tile < taller)) * row_unit, rows - first);
  }

  uint32_t tile_rows, column_jobs, band;  // A band has at most so many tiles in a column.
};

// Each group of rows has weights of its own.
struct GroupedRows {
  static constexpr bool is_grouped = true;

  template <class Visit>
  __device__ void for_each(Cluster cluster, Visit visit) const {
    int job = cluster.first_job();  // Counted from the first of the 32 groups at hand.
    for (int first = 0, ended = 0; ended < groups.rows; first += 32) {
      const auto [begin, end] = groups.spans(first, ended);
      const int jobs = cutting.jobs(end - begin);
      const int jobs_end = layer::scan_lanes(jobs, [](int a, int b) { return a + b; });
#pragma unroll 1
      for (; const uint32_t later = __ballot_sync(~0U, job < jobs_end);
           job += cluster.job_stride()) {
        const int lane = __ffs(later) - 1;
        const auto of_group = [&](int value) { return __shfl_sync(~0U, value, lane); };
        const bool is_blank = first + lane == groups.count;
        Tile tile{.group = is_blank ? -1 : first + lane,
                  .first_row = of_group(begin),
                  .terms = is_blank ? 0 : terms};
        cutting.place(tile, of_group(job - jobs_end + jobs), of_group(end - begin), cluster);
        visit(tile);
      }
      job -= __shfl_sync(~0U, jobs_end, 31);
      ended = __shfl_sync(~0U, end, 31);
    }
  }

  layer::Groups groups;
  Cutting cutting;
  int terms;
};

// Each group has an output of its own, and its rows are the terms of that output's sums.
struct GroupedTerms {
  static constexpr bool is_grouped = true;

  template <class Visit>
  __device__ void for_each(Cluster cluster, Visit visit) const {
    const uint32_t jobs = cutting.jobs(rows);
    uint32_t job = cluster.first_job();
    for (int first = 0, ended = 0; first < groups.count; first += 32) {
      const auto [begin, end] = groups.spans(first, ended);
      const uint32_t jobs_end = min(groups.count - first, 32) * jobs;
#pragma unroll 1
      for (; job < jobs_end; job += cluster.job_stride()) {
        const int lane = job / jobs;
        Tile tile{.group = first + lane,
                  .first_term = __shfl_sync(~0U, begin, lane),
                  .terms = __shfl_sync(~0U, end - begin, lane)};
        cutting.place(tile, job % jobs, rows, cluster);
        visit(tile);
      }
      job -= jobs_end;
      ended = __shfl_sync(~0U, end, 31);
    }
  }

  layer::Groups groups;
  Cutting cutting;
  int rows;  // Of each output.
};

}  // namespace persistent
