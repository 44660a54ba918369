#include "products/layer/reference.cuh"
#include "products/packed/reference.cuh"

__device__ int make_packed(const Problem& p, Index word) {
  return random_word(layout_of(p, 1), word);
}

__device__ double term(const Problem& p, Index row, Index weight_row, Index i) {
  if (is_packed(p)) {
    const auto [column, weight] = packed_term(p, 1, 0, weight_row, i);
    return p.x(row, column) * weight;
  }
  const double product = p.x(row, i) * p.w(weight_row, i);
  if (p.weights == Weights::plain) return product;
  const Index block = i / scale_block;
  return product * p.x_scales(block, row) *
         p.w_scales(p.scale_rows == 1 ? weight_row : weight_row / scale_block, block);
}

__device__ Expected y(const Problem& p, Index row, Index column) {
  const Expected result = finished(p, column, [&](Index weight_row) {
    Sum sum;
    for (Index i = 0; i < p.k; ++i) sum.add(term(p, row, weight_row, i));
    return plus(sum.total(term_error(p)), p.has_bias ? p.bias(weight_row) : 0);
  });
  return settled(plus(result, p.has_residual ? p.residual(row, column) : 0));
}
