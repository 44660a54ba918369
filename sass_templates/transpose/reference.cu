__device__ Expected y(const Problem& p, Index outer, Index inner, Index column, Index row) {
  return {p.x(outer, inner, row, column), 0};
}
