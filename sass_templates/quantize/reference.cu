constexpr Index block_size = 128;

__device__ double scale_of(const Problem& p, Index matrix, Index first_row, Index rows,
                           Index block) {
  double greatest = 448 * 0x1p-126;
  for (Index row = first_row; row < min(first_row + rows, p.rows); ++row) {
    for (Index i = block * block_size; i < min((block + 1) * block_size, p.k); ++i) {
      const double magnitude = fabs(p.x(matrix, row, i));
      if (magnitude > greatest || isnan(magnitude)) greatest = magnitude;
    }
  }
  return greatest / 448;
}

__device__ Expected within_f32(double value) {
  return {value, isfinite(value) ? 0x1p-22 * fabs(value) : 0};
}

__device__ void y(const Problem& p, Index matrix, Index row, Expected* results) {
  const Index rows = p.operand == Operand::weights ? static_cast<Index>(p.scale_rows) : 1;
  double scale = 0;
  for (Index i = 0; i < p.k; ++i) {
    if (i % block_size == 0) scale = scale_of(p, matrix, row / rows * rows, rows, i / block_size);
    results[i] = within_f32(p.x(matrix, row, i) / scale);
  }
}

__device__ Expected x_scales(const Problem& p, Index block, Index row) {
  return within_f32(scale_of(p, 0, row, 1, block));
}

__device__ Expected w_scales(const Problem& p, Index matrix, Index band, Index block) {
  return within_f32(scale_of(p, matrix, band * p.scale_rows, p.scale_rows, block));
}
