__device__ Expected y(const Problem& p, Index slice, Index outer, Index inner, Index row,
                      Index column) {
  if (slice == 1 && p.has_x1) return {p.x1(outer, inner, row, column), 0};
  if (slice == 2 && p.has_x2) return {p.x2(outer, inner, row, column), 0};
  if (slice == 3 && p.has_x3) return {p.x3(outer, inner, row, column), 0};
  return {p.x(outer, inner, row, column), 0};
}
