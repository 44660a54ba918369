__device__ Expected y(const Problem& p, Index row, Index column) {
  const double value = p.factor * (p.x(row, column) + p.other(2 * column));
  return {p.sign == Sign::minus ? -value : value, sum_error(2) * fabs(value)};
}

__device__ Expected flipped(const Problem& p, Index row, Index column) { return y(p, row, column); }
