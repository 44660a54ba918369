// A square filter that moves down a strip of 7 or 14 results, with every operand in registers.
//
// Along each axis, tap t of result x meets source (x * Down + t - parity) / Up, if that is whole.
// Down is the forward pass's stride, and Up the input gradient's, whose filter is reversed.
//
// A step takes the next Down rows of the source, which is read once. They are terms of `depth` rows
// of results, of which the first Up are then complete. Rows outside the band are skipped.
//
// A thread's results are of one channel. Its sources are of that channel or, in a grouped layer, of
// each member of its group. With `MembersLast`, those are the fastest index of a filter.
#pragma once

#include "conv/depthwise_tiled/tiles.cuh"

namespace depthwise {

// Given an `if` on which lanes may differ, the compiler branches around each multiply-add.
__device__ inline void add_if(bool is_term, float& sum, float a, float b) {
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p fma.rn.f32 %0, %2, %3, %0; }"
      : "+f"(sum)
      : "r"(static_cast<uint32_t>(is_term)), "f"(a), "f"(b));
}

template <int Size, int Down, int Up, int Group, bool MembersLast>
struct Square {
  static constexpr int down = Down, up = Up, group = Group, width = 7 * Up;
  static constexpr int taps = Group * Size * Size;
  // With this, the usual padding needs no shift.
  static constexpr int parity = Size / 2 % Up;
  static constexpr int depth = (Size + Down - 1) / Down;

  // How many sources lie under so many results.
  static constexpr int reach(int results) {
    return ((results - 1) * Down + Size - 1 - parity) / Up + 1;
  }
  static constexpr int span = ((width - 1) * Down + Size - 1 - parity) / Up + 1;

  // A step goes by its first row of results. The first steps are above the band.
  static constexpr int first_step = parity + 1 - depth;
  static constexpr int source_row(int step) { return (step * Down + Size - Down - parity) / Up; }

  // Leaves out the steps that would meet only the padding above an image.
  __device__ static int first_useful_step(int source_top) {
    return Down * Up > 1 ? first_step : min(first_step + max(-source_top, 0), 0);
  }

  using Taps = Row<taps>;
  using Seen = kit::Packet<Row<span>, Down * Group>;  // By row, and then by member.

  // The weights of the channel whose filter Filters::stage() put there. In the input gradient they
  // come from all the filters of its group, which were reversed along with their members.
  __device__ static Taps load(const float* filter, int channel, bool is_reversed) {
    const int mirrored = Group - 1 - channel % Group;
    if (is_reversed) filter += channel % Group * taps + mirrored * member_stride;
    const int apart = is_reversed ? -taps : member_stride;
    Taps weights;
#pragma unroll
    for (int member = 0; member < Group; ++member) {
#pragma unroll
      for (int tap = 0; tap < Size * Size; ++tap) {
        weights[member * member_stride + tap * tap_stride] =
            filter[member * apart + tap * tap_stride];
      }
    }
    return weights;
  }

  // next() gives a step's Seen. put(step, i, sums) takes row step + i, and end(step) follows.
  template <class Next, class Put, class End>
  __device__ static void slide(const Taps& weights, int step, int rows, Next next, Put put,
                               End end) {
    Row<width> open[depth - Up]{};
#pragma unroll 1
    for (; step < rows; step += Up) {
      const Seen seen = next();
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        // A short row of taps costs little more than the branch around it.
        if ((i < Up || Size > 3) && !is_below(step + i, rows)) continue;
        // Each row moves up by Up in its first multiply-add, at no cost.
        Row<width> sums = i + Up < depth ? open[i] : Row<width>{};
#pragma unroll
        for (int j = 0; j < Down * Group; ++j) {
          if (tap_row(i, j) < 0) continue;
#pragma unroll
          for (int tap = 0; tap < Size; ++tap) {
#pragma unroll
            for (int x = 0; x < width; ++x) {
              const int at = x * Down + tap - parity;
              if (at % Up != 0) continue;
              sums[x] = fmaf(seen[j][at / Up], weights[tap_at(i, j, tap)], sums[x]);
            }
          }
        }
        if (i < Up) {
          put(step, i, sums);
        } else {
          open[i - Up] = sums;
        }
      }
      end(step);
    }
  }

  // Adds a band's terms of the filter gradient. next(gradient) gives a step's Seen, and sets the
  // band's next row of the output gradient. A result that does not exist is left out, rather than
  // taken as 0: the source under it may be infinite.
  template <class Next>
  __device__ static void correlate(Taps& sums, const Axis& h, const Axis& w, const Band& band,
                                   int rows, Next next) {
    const int columns = kit::fresh(w.results - band.left), source_top = kit::fresh(band.source_top);
    Row<width> open[depth]{};
#pragma unroll 1
    for (int step = first_step; step < rows; ++step) {
#pragma unroll
      for (int i = 1; i < depth; ++i) open[i - 1] = open[i];
      const Seen seen = next(open[depth - 1]);
      if (Down == 1 && !is_below(source_top + source_row(step), h.sources)) continue;
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (!is_below(step + i, rows)) continue;
#pragma unroll
        for (int x = 0; x < width; ++x) {
#pragma unroll
          for (int j = 0; j < Down * Group; ++j) {
            if (tap_row(i, j) < 0) continue;
#pragma unroll
            for (int tap = 0; tap < Size; ++tap) {
              float& sum = sums[tap_at(i, j, tap)];
              add_if(x == 0 || x < columns, sum, seen[j][x * Down + tap], open[i][x]);
            }
          }
        }
      }
    }
  }

 private:
  static constexpr int tap_stride = MembersLast ? Group : 1;
  static constexpr int member_stride = MembersLast ? 1 : Size * Size;

  // The filter's row that joins a step's i-th row of results to the j-th row of its Seen.
  static constexpr int tap_row(int i, int j) { return Size - Down * (i + 1) + j / Group; }
  static constexpr int tap_at(int i, int j, int column) {
    return (tap_row(i, j) * Size + column) * tap_stride + j % Group * member_stride;
  }
};

}  // namespace depthwise
