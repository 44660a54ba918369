// The order of a convolution's tiles, and the phases of a strided input gradient.
#pragma once

#include "conv/implicit/places.cuh"

namespace implicit {

template <class Index>
struct Tile {
  Index first_row, first_column;
  int rows, columns;  // Those that exist.
  Digits matrix;      // The phase along w, h and d, and the group.
};

// All the tiles that gather from the same pixels are neighbours, so they meet those pixels in L2.
// That also mixes phases of many taps and of few, and so the SMs finish together.
template <class Index>
struct Tiles {
  __device__ Tile<Index> at(Index number, Index tile_rows, Index tile_columns) const {
    const Index first_column = column_tiles.take_from(number) * tile_columns;
    const int w = phases_w.take_from(number), h = phases_h.take_from(number);
    const int d = phases_d.take_from(number), group = groups.take_from(number);
    const Index first_row = number * tile_rows;
    return {first_row,
            first_column,
            static_cast<int>(min(rows.count - first_row, tile_rows)),
            static_cast<int>(min(columns.count - first_column, tile_columns)),
            {w, h, d, group}};
  }

  Axis<Index> rows, columns;
  Divisor<Index> column_tiles, phases_w, phases_h, phases_d, groups;
};

// Along one axis, input pixel x meets tap t at output (x + pad - t * dilation) / stride, if that is
// whole. So pixels that lie whole strides apart, a phase, meet the same taps, which are evenly
// spaced. Each phase is a product of its own, with no zeros for the other taps.
template <class Index>
struct Phases {
  struct Phase {
    int first_tap, taps;
    int first_output;  // Where its first pixel meets its first tap, less pad / stride.
  };

  __device__ Phase starting_at(int pixel) const {
    // The search keeps pixel + pad_remainder - tap * dilation = first_output * stride + rest.
    uint32_t strides = pixel + pad_remainder;
    int rest = stride.take_from(strides), first_output = strides, tap = 0;
    if (dilation == 1) {
      tap = rest;
    } else {
      strides = dilation;
      const int more = stride.take_from(strides);
#pragma unroll 1
      for (; rest != 0 && tap < first_taps; ++tap) {
        const bool borrows = rest < more;
        rest += (borrows ? stride.value : 0) - more;
        first_output -= strides + borrows;
      }
    }
    if (tap >= first_taps) return {};
    return {tap, static_cast<int>(most_taps - (tap >= long_phases)), first_output};
  }

  QuickDivisor stride;
  uint32_t pad_remainder, dilation;
  // Phases start at taps below `first_taps`. Those below `long_phases` have the most, and the
  // others one fewer.
  int first_taps, long_phases;
  uint32_t most_taps;
  Divisor<Index> fewer_taps;
};

// What a tile adds up, and which matrices of the two operands it takes.
template <class Index>
struct Terms {
  Axis<Index> depth;
  Digits matrix_a, matrix_b;
};

// For an input gradient, `depth` is (k, s, r, t) with the taps of the longest phase.
template <class Index>
__device__ Terms<Index> terms_of_phase(Axis<Index> depth, Digits matrix,
                                       const Phases<Index>& along_w, const Phases<Index>& along_h,
                                       const Phases<Index>& along_d) {
  if ((along_w.stride.value | along_h.stride.value | along_d.stride.value) == 1) {
    return {depth, matrix, matrix};
  }
  const auto w = along_w.starting_at(matrix.first), h = along_h.starting_at(matrix.second);
  const auto d = along_d.starting_at(matrix.third);
  depth.count = Index{depth.first.value} * w.taps * h.taps * d.taps;
  if (w.taps != along_w.most_taps) depth.second = along_w.fewer_taps;
  if (h.taps != along_h.most_taps) depth.third = along_h.fewer_taps;
  return {depth,
          {w.first_output, h.first_output, d.first_output, matrix.fourth},
          {w.first_tap, h.first_tap, d.first_tap, matrix.fourth}};
}

}  // namespace implicit
