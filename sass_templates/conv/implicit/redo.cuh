// Keeps the zeros that fill up a packed filter from spreading Inf and NaN.
//
// Zero times either is NaN, which would reach results that the value is no term of. The packing
// writes such zeros as -0 and the filter's own as +0, so a spoiled sum can be redone without them.
#pragma once

#include "common/packet.cuh"
#include "conv/implicit/loaders.cuh"

namespace implicit {

template <class Element, class PanelA, class PanelB>
__device__ float sum_of_real_terms(const PanelA& a, const PanelB& b, int row, int column,
                                   int terms) {
  const auto in_a = a.row(row);
  const auto in_b = b.row(column);
  float sum = 0;
#pragma unroll 1
  for (int term = 0; term < terms && a.has_term(term) && !isnan(sum); ++term) {
    const auto place = in_a + a.term(term);
    const float weight =
        kit::widen(static_cast<const Element*>(b.operand.data)[(in_b + b.term(term)).offset]);
    if (!a.operand.view.has(place) || (weight == 0 && signbit(weight))) continue;
    sum = fmaf(kit::widen(static_cast<const Element*>(a.operand.data)[place.offset]), weight, sum);
  }
  return sum;
}

// Adds up again each sum of a band that is not finite. The whole block calls it.
template <class Element, class Band, class PanelA, class PanelB>
__device__ void redo_spoiled_sums(const Band& band, const PanelA& a, const PanelB& b, int terms) {
  constexpr int across = Band::columns / 4;
#pragma unroll 1
  for (int quad = kit::fresh_thread_index(); quad < Band::rows * across; quad += Band::threads) {
    const int row = band.first_row + quad / across, first = quad % across * 4;
    const auto sums = band.template read<4>(row, first);
    if (isfinite(sums[0] + sums[1] + sums[2] + sums[3])) continue;
#pragma unroll 1
    for (int column = first; column < first + 4; ++column) {
      float& sum = *band.at(0, row, column);
      if (isfinite(sum) || !a.has_row(row) || !b.has_row(column)) continue;
      sum = sum_of_real_terms<Element>(a, b, row, column, terms);
    }
  }
  __syncthreads();
}

}  // namespace implicit
