// Adds up the parts of a split sum, and finishes y. A warp takes a strip by 8 rows.
#include "products/packed/output.cuh"

using namespace weight_only;

struct Arguments {
  Output<ELEMENT> output;
  const Patch* partials;  // [part][8 rows][strip][lane]
  int parts, rows;
};

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  const int strip = thread / 32, first_row = 8 * blockIdx.y;
  const layer::WeightRows& weights = a.output.epilogue.weights;
  if (weights.column_at(16 * strip) >= weights.columns) return;  // No block writes the padding.
  const Patch sum =
      sum_of(a.partials + blockIdx.y * threads + thread, a.parts, gridDim.y * threads, {});
  a.output.store(sum, 0, strip, first_row, a.rows - first_row);
}
