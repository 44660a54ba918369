// Which tiles a block computes, and what their rows and the terms of their steps stand for.
#pragma once

#include "conv/channels_first/shared.cuh"
#include "conv/channels_first/window.cuh"

namespace channels_first {

struct Job {
  uint32_t group, part, first_row, first_column;
  int rows, columns;
};

// Jobs are dealt to the blocks in turn. A job is a tile in all its phases, which keeps the blocks
// level and lets L2 join the phases' stores. Or it is one part of a tile's sum over the pixels.
struct Jobs {
  __device__ Job operator[](uint32_t number) const {
    const uint32_t first_column = column_tiles.take_from(number) * tile_columns;
    const uint32_t first_row = row_tiles.take_from(number) * tile_rows;
    const uint32_t group = groups.take_from(number);
    return {group,
            number,
            first_row,
            first_column,
            min(static_cast<int>(rows - first_row), tile_rows),
            min(static_cast<int>(columns - first_column), tile_columns)};
  }

  uint32_t count, rows, columns;
  Divisor column_tiles, row_tiles, groups;
  uint32_t sums_pixels, steps, part_steps;
  uint32_t channel_stride;  // In the filter gradient.
  // No step has pixels of two runs. A run is an image if TMA reads in place, and else the batch.
  uint32_t run_pixels;
  Divisor run_steps;
};

// The terms of one step, and where TMA finds them: from `first` on, in a `matrix` of its map.
template <class Terms>
struct Step {
  Terms terms;
  int first, matrix;
};

// A tile of the forward pass, or of one phase of the input gradient.
struct TileOfPixels {
  __device__ int turns() const { return (window.taps() + depth / 2 - 1) / (depth / 2); }

  __device__ Step<Taps> step(int number) const {
    const int first = number * depth;
    return {
        {window, static_cast<uint32_t>(first), min(window.taps() - first, depth)}, first, phase};
  }

  // In the result, whose images are `stride` apart. A shorter phase overhangs them.
  __device__ int offset_of(int row, uint32_t stride) const {
    const auto &w = window.layer.w, &h = window.layer.h;
    const Pixels::Pixel pixel = rows[row];
    const int x = pixel.x * w.result_step + window.w.number;
    const int y = pixel.y * h.result_step + window.h.number;
    const int offset = pixel.image * stride + y * w.results + x;
    return x < w.results && y < h.results ? offset : -1;
  }

  const Job& job;
  const Window& window;
  Pixels rows;
  int phase;
};

// A part of a tile of the filter gradient.
struct TileOfTaps {
  __device__ int turns() const {
    return 2 * min(jobs.steps - job.part * jobs.part_steps, jobs.part_steps);
  }

  __device__ Step<Pixels> step(int number) const {
    uint32_t run = job.part * jobs.part_steps + number;
    const int first = jobs.run_steps.take_from(run) * depth;
    const int count = min(static_cast<int>(jobs.run_pixels) - first, depth);
    return {{window, run * jobs.run_pixels + first, count}, first, static_cast<int>(run)};
  }

  // In the result, whose parts are `stride` apart.
  __device__ int offset_of(int row, uint32_t stride) const {
    const Taps::Tap tap = rows[row];
    return job.part * stride + tap.channel * jobs.channel_stride +
           tap.y * window.layer.h.filter_step + tap.x * window.layer.w.filter_step;
  }

  const Job& job;
  const Window& window;
  Taps rows;
  const Jobs& jobs;
};

// Calls visit(tile, is_last) for each of the block's tiles. There is at least one.
template <class Visit>
__device__ __forceinline__ void for_each_tile(const Layer& layer, const Jobs& jobs, Visit visit) {
  const int phases = layer.w.phases.value * layer.h.phases.value;
#pragma unroll 1
  for (uint32_t number = blockIdx.x; number < jobs.count; number += gridDim.x) {
    const Job job = jobs[number];
#pragma unroll 1
    for (int phase = 0; phase < phases; ++phase) {
      const Window window(layer, job.group, phase);
      const bool is_last = number + gridDim.x >= jobs.count && phase == phases - 1;
      if (jobs.sums_pixels != 0) {
        visit(TileOfTaps{job, window, {window, job.first_row, job.rows}, jobs}, is_last);
      } else {
        visit(TileOfPixels{job, window, {window, job.first_row, job.rows}, phase}, is_last);
      }
    }
  }
}

}  // namespace channels_first
