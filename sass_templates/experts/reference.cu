#include "products/layer/reference.cuh"
#include "products/packed/reference.cuh"

__device__ int make_packed(const Problem& p, Index word) {
  return random_word(layout_of(p, p.experts), word);
}

// Where the rows of the first `count` experts end.
__device__ Index end_of(const Problem& p, Index count) {
  double end = 0;
  for (Index expert = 0; expert < count; ++expert) end = fmax(end, p.ends(expert));
  return min(static_cast<Index>(end), p.rows);
}

// It is p.experts for a row past the last end.
__device__ Index expert_of(const Problem& p, Index row) {
  Index expert = 0;
  while (expert < p.experts && p.ends(expert) <= row) ++expert;
  return expert;
}

// The row of x, or -1 if there is none.
__device__ Index source_of(const Problem& p, Index row) {
  const Index source = p.has_gather ? static_cast<Index>(p.gather(row)) : row;
  return source >= 0 && source < p.x_rows ? source : -1;
}

__device__ double term(const Problem& p, Index source, Index expert, Index weight_row, Index i) {
  if (is_packed(p)) {
    const auto [column, weight] = packed_term(p, p.experts, expert, weight_row, i);
    return (source < 0 ? 0 : p.x(source, column)) * weight;
  }
  const double product = (source < 0 ? 0 : p.x(source, i)) * p.w(expert, weight_row, i);
  if (p.weights == Weights::plain || source < 0) return product;
  const Index block = i / scale_block;
  return product * p.x_scales(block, source) *
         p.w_scales(expert, p.scale_rows == 1 ? weight_row : weight_row / scale_block, block);
}

__device__ Expected y(const Problem& p, Index row, Index column) {
  const Index expert = expert_of(p, row);
  if (expert == p.experts) return {0, 0};
  const Index source = source_of(p, row);
  return settled(finished(p, column, [&](Index weight_row) {
    Sum sum;
    for (Index i = 0; i < p.k; ++i) sum.add(term(p, source, expert, weight_row, i));
    return plus(sum.total(term_error(p)), p.has_bias ? p.bias(expert, weight_row) : 0);
  }));
}

__device__ Expected dx(const Problem& p, Index row, Index column) {
  const Index expert = expert_of(p, row);
  if (expert == p.experts) return {0, 0};
  Sum sum;
  for (Index i = 0; i < p.n; ++i) sum.add(p.dy(row, i) * p.w(expert, i, column));
  return settled(sum.total());
}

__device__ Expected dw(const Problem& p, Index expert, Index weight_row, Index column) {
  Sum sum;
  for (Index row = end_of(p, expert), end = end_of(p, expert + 1); row < end; ++row) {
    const Index source = source_of(p, row);
    sum.add(p.dy(row, weight_row) * (source < 0 ? 0 : p.x(source, column)));
  }
  return settled(sum.total());
}
