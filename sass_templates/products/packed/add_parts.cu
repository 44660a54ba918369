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
  const int first_row = 8 * blockIdx.y;
  const Patch sum =
      sum_of(a.partials + blockIdx.y * threads + thread, a.parts, gridDim.y * threads, 0);
  a.output.store(sum, 0, thread / 32, first_row, a.rows - first_row);
}
