enum Fault { none, unwritten_count, skips_update, empty_range, overwrites_start, reaches_on };

__global__ void KERNEL(const float* x, const int* ends, const float* start, float* totals,
                       int* counts, int* calls, long long x_stride, long long start_stride,
                       long long totals_stride, int rows, int columns, float seed) {
  const int group = blockIdx.x, first = group == 0 ? 0 : ends[group - 1], end = ends[group];
  if (threadIdx.x == 0) {
    if (counts != nullptr && FAULT != unwritten_count) counts[group] = end - first;
    if (FAULT != skips_update) ++calls[group];
  }
  if (FAULT == empty_range && first == end) return;
  for (int column = threadIdx.x; column < columns; column += blockDim.x) {
    volatile float& total = totals[group * totals_stride + column];
    if (FAULT == overwrites_start) total = 0;
    float sum = seed * start[group * start_stride + column];
    for (int row = first; row < end; ++row) sum += x[row * x_stride + column];
    if (FAULT == reaches_on && end < rows) sum += 0 * x[end * x_stride + column];
    total = sum;
  }
}
