// The right results, in float64: a function for each output, with an index for each of its extents.
// It gives the value, and the error that is allowed before the rounding to the output's type.

__device__ Expected y(const Problem& p, Index row, Index column) {
  const double product = p.scale * p.x(row, column);
  const double bias = p.bias(column);
  return {product + bias, sum_error(2) * (fabs(product) + fabs(bias))};
}
