#include "products/persistent/direct.cuh"

using namespace persistent;

__global__ __launch_bounds__(threads, blocks_per_sm) void KERNEL(KERNEL_PARAMETERS) {
  const DirectProduct product = KERNEL_ARGUMENTS;
  product.run();
}
