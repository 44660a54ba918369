__device__ Expected sum(const Problem& p, Index row, Index column) {
  const double value = p.x(row, column) + p.residual(row, column);
  return {value, sum_error(2) * fabs(value)};
}

__device__ void y(const Problem& p, Index row, Expected* results) {
  double squares = 0;
  for (Index i = 0; i < p.columns; ++i) squares += sum(p, row, i).value * sum(p, row, i).value;
  for (Index i = 0; i < p.columns; ++i) {
    const double value = p.gain(i) * sum(p, row, i).value / sqrt(squares / p.columns + p.epsilon);
    results[i] = {value, sum_error(p.columns) * fabs(value)};
  }
}
