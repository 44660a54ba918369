// The two kinds of filter that the channels-first kernels take, behind one interface.
#pragma once

#include "conv/depthwise_tiled/planes.cuh"
#include "conv/depthwise_tiled/square.cuh"

namespace depthwise {

template <class Square>
struct OnPlanes : Square {
  using Square::down, Square::group, Square::span, Square::width;
  using typename Square::Seen, typename Square::Taps;

  __device__ static int reach(int results, int /*taps*/) { return Square::reach(results); }

  // put(row, sums) takes each row of the band, which may overhang the plane.
  template <class Put>
  __device__ static void slide(const Layer& layer, const Taps& weights, const Reader& source,
                               Put put) {
    // The lanes of a warp stay in step.
    const bool is_one_band = layer.bands.value * layer.slices.value == 1;
    const int first = Square::first_useful_step(is_one_band ? layer.h.origin : 0);
    int row = Square::source_row(first);
    Square::slide(
        weights, first, layer.rows, [&] { return take_rows(source, row); },
        [&](int step, int i, const Row<width>& sums) { put(step + i, sums); }, [](int) {});
  }

  // A thread's sums of the filter gradient, which are in its `cells` after save().
  struct Sums {
    __device__ Sums(const Layer& /*layer*/, float* cells) : cells(cells) {}

    __device__ void add(const Layer& layer, const Band& band, int rows, const Reader& input,
                        const Reader& gradients) {
      int row = Square::source_row(Square::first_step), gradient_row = 0;
      Square::correlate(sums, layer.h, layer.w, band, rows, [&](Row<width>& gradient) {
        gradient = gradients.row<width>(gradient_row++);
        return take_rows(input, row);
      });
    }

    __device__ void save() const {
#pragma unroll
      for (int tap = 0; tap < sums.size; ++tap) cells[tap] = sums[tap];
    }

    float* cells;
    Taps sums{};
  };

 private:
  __device__ static Seen take_rows(const Reader& source, int& row) {
    Seen seen;
#pragma unroll
    for (int j = 0; j < down * group; ++j) seen[j] = source.row<span>(row + j / group, j % group);
    row += down;
    return seen;
  }
};

// A 1-D filter of any length, at stride 1. A line is a plane of one column, whose bands have a
// multiple of 7 rows. 7 results meet 7 taps at a time, and the filter stays in shared memory.
struct Line {
  static constexpr int down = 1, up = 1, group = 1, width = 1, run = 7;

  __device__ static int reach(int results, int taps) { return results + taps - 1; }
  __device__ static const float* load(const float* filter, int /*channel*/, bool /*is_reversed*/) {
    return filter;
  }

  template <class Put>
  __device__ static void slide(const Layer& layer, const float* weights, const Reader& source,
                               Put put) {
#pragma unroll 1
    for (int row = 0; row < layer.rows; row += run) {
      Row<run> sums{};
      sweep(source, row, layer.taps, [&](int tap, const Row<run>& seen) {
        const float weight = weights[tap];
        for (int i = 0; i < run; ++i) sums[i] = fmaf(seen[i], weight, sums[i]);
      });
      for (int i = 0; i < run; ++i) put(row + i, Row<1>{sums[i]});
    }
  }

  // These stay in the cells, of which there is a multiple of 7.
  struct Sums {
    __device__ Sums(const Layer& layer, float* cells) : cells(cells) {
#pragma unroll 1
      for (int tap = 0; tap < layer.taps; tap += run) {
        for (int i = 0; i < run; ++i) cells[tap + i] = 0;
      }
    }

    __device__ void add(const Layer& layer, const Band& /*band*/, int rows, const Reader& input,
                        const Reader& gradients) {
#pragma unroll 1
      for (int tap = 0; tap < layer.taps; tap += run) {
        Row<run> sums{};
        sweep(input, tap, rows, [&](int row, const Row<run>& seen) {
          const float gradient = gradients.row<1>(row)[0];
          for (int i = 0; i < run; ++i) sums[i] = fmaf(seen[i], gradient, sums[i]);
        });
        for (int i = 0; i < run; ++i) cells[tap + i] += sums[i];
      }
    }

    __device__ void save() const {}

    float* cells;
  };

 private:
  // Calls visit(i, the 7 sources from first + i on) for each i below `count`.
  template <class Visit>
  __device__ static void sweep(const Reader& source, int first, int count, Visit visit) {
    Row<run> behind = source.column<run>(first);
#pragma unroll 1
    for (int start = 0; start < count; start += run) {
      const Row<run> ahead = source.column<run>(first + start + run);
#pragma unroll
      for (int i = 0; i < run; ++i) {
        Row<run> seen;
        for (int j = 0; j < run; ++j) seen[j] = i + j < run ? behind[i + j] : ahead[i + j - run];
        if (i == 0 || start + i < count) visit(start + i, seen);
      }
      behind = ahead;
    }
  }
};

}  // namespace depthwise
