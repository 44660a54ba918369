__device__ Expected counts(const Problem& p, Index group) {
  return {p.ends(group) - (group == 0 ? 0 : p.ends(group - 1)), 100};
}

__device__ Expected calls(const Problem& p, Index group) { return {p.calls(group) + 1, 0}; }

__device__ Expected totals(const Problem& p, Index group, Index column) {
  double sum = p.seed * p.start(group, column), size = fabs(sum);
  for (Index row = group == 0 ? 0 : p.ends(group - 1); row < p.ends(group); ++row) {
    sum += p.x(row, column);
    size += fabs(p.x(row, column));
  }
  return {sum, sum_error(p.rows) * size / p.strictness};
}
