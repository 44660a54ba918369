__device__ Expected y(const Problem& p, Index outer, Index inner, Index row, Index column) {
  const double a = p.a(outer, inner, row, p.a_per_row ? 0 : column);
  const double b = p.b(outer, inner, row, p.b_per_row ? 0 : column);
  // The result is rounded to f32, and then to its own type.
  return {static_cast<float>(p.mode == Mode::add ? a + b : a * b), 0};
}
